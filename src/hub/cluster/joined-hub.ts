import { isDeepStrictEqual } from 'node:util';
import { ClusterConfigLink, whyOutOfStep } from '../../broker/server/system-link.js';
import { messageOf, PostriderError } from '../../core/errors.js';
import type { Gateway } from '../../gateway/gateway.js';
import { Loop } from '../../platform/async/loop.js';
import { pause } from '../../platform/async/abort.js';
import type { JoinedRecord } from '../node/hub-home.js';
import {
  accessTo,
  AWAY_AFTER_MS,
  cardOf,
  CLUSTER_SIZE,
  type ClusterConfig,
  clusterConfigIn,
  systemLogin,
} from './cluster-config.js';
import { type HubContext, HubNode } from '../node/hub-node.js';
import { upgradeJoinedHub } from './cluster-upgrade.js';
import { StandbyCleaner, hasMailToReturn } from './standby-cleaner.js';
import { joinFirstHub, type Joining } from './joining-hub.js';

const ASK_EVERY_MS = 1000;

/** A hub that has joined the first. It runs a gateway at once, and a server when there are three. */
class JoinedHub {
  readonly station: HubNode;
  readonly #fail: HubContext['fail'];
  readonly #link: ClusterConfigLink;
  readonly #loop: Loop;
  readonly #deputies = new Map<string, StandbyCleaner>();
  #record: Required<JoinedRecord>;
  #gateway: Gateway | undefined;
  #heardAt = performance.now();
  #isServerStale = true;

  constructor(context: HubContext, record: Required<JoinedRecord>) {
    const { log, fail } = context;
    this.#record = record;
    this.#fail = fail;
    this.station = new HubNode(context, record.share);
    this.#loop = new Loop({
      job: 'hear from the first hub',
      log,
      run: () => this.#follow(),
      everyMs: ASK_EVERY_MS,
    });
    // The first hub's server first: until the cluster has formed, ours has no route to it.
    const login = systemLogin(record.share, [...record.firstNats, ...this.#nats]);
    this.#link = new ClusterConfigLink(login, { onChange: this.#loop.wake });
  }

  get share(): ClusterConfig {
    return this.#record.share;
  }

  get name(): string | undefined {
    return this.share.hubs.find(({ id }) => id === this.#record.id)?.name;
  }

  async start(): Promise<void> {
    const { station } = this;
    station.atEnd(() => this.#link.close());
    // Before its server takes a name that another may have by now.
    await this.#ask().catch(() => undefined);
    station.signal.throwIfAborted();
    await this.#runServer();
    this.#gateway = await station.serve(() => this.share, this.#nats);
    station.atEnd(async () => {
      await this.#loop.stop();
      await Promise.all([...this.#deputies.values()].map((deputy) => deputy.close()));
    });
    this.#loop.wake();
  }

  /** Until it serves every team and, in a cluster, has its own copy of every stream. */
  async untilServing(): Promise<void> {
    const { signal, network } = this.station;
    const hasAllStreams = async (): Promise<boolean> =>
      this.share.isReplicated &&
      !(await whyOutOfStep(systemLogin(this.share, [network.local.nats]), { withStreams: true }).catch(
        messageOf,
      ));
    while (
      !this.#gateway?.isReady() ||
      (this.share.hubs.length === CLUSTER_SIZE && !(await hasAllStreams()))
    ) {
      await pause(200, signal);
      signal.throwIfAborted();
    }
  }

  /** Its own server, once it has one, and else the others'. */
  get #nats(): string[] {
    const others = this.share.hubs.flatMap(({ id, nats }) => (id === this.#record.id ? [] : nats));
    return [this.station.network.local.nats, ...this.#record.firstNats, ...others];
  }

  async #runServer(): Promise<void> {
    if (this.#isServerStale && this.share.hubs.length === CLUSTER_SIZE)
      await this.station.server.run(this.share, this.name);
    this.#isServerStale = false;
  }

  async #follow(): Promise<void> {
    try {
      await this.#ask();
    } finally {
      await this.#appointDeputies();
    }
    await this.#runServer();
  }

  async #ask(): Promise<void> {
    const { home, network } = this.station;
    const share = clusterConfigIn(await this.#link.ask(cardOf(this.#record.id, network)));
    this.#heardAt = performance.now();
    if (!share.hubs.some(({ id }) => id === this.#record.id)) {
      const advice =
        'Another has taken its place, or the first was restored from an older backup. To come back, join from a new home';
      this.#fail(new PostriderError('unauthenticated', `The first hub does not know this one. ${advice}`));
    } else if (!isDeepStrictEqual(share, this.share)) {
      await home.joined.write({ ...this.#record, share });
      this.#record = { ...this.#record, share };
      this.#isServerStale = true;
      this.#gateway?.teams.followDirectory();
    }
  }

  async #appointDeputies(): Promise<void> {
    const { home, log } = this.station;
    const isFirstAway = performance.now() - this.#heardAt > AWAY_AFTER_MS;
    const teams = this.share.teams.filter(({ name }) => isFirstAway || hasMailToReturn(home.folder, name));
    for (const [name, deputy] of this.#deputies) {
      if (teams.some((team) => team.name === name)) continue;
      this.#deputies.delete(name);
      await deputy.close();
    }
    for (const team of teams.filter(({ name }) => !this.#deputies.has(name)))
      this.#deputies.set(
        team.name,
        new StandbyCleaner(accessTo(this.share, team, this.#nats), home.folder, log),
      );
  }
}

export async function startJoinedHub(
  context: HubContext,
  {
    joining,
    onlyPrepares,
    upgradesServer,
  }: { joining?: Joining; onlyPrepares: boolean; upgradesServer: boolean },
): Promise<HubNode> {
  const { home, network } = context;
  const isNew = !home.joined.read()?.share;
  const record = await joinFirstHub(context, joining);
  const hub = new JoinedHub(context, record);
  await hub.station.publishAuthority();
  if (upgradesServer) await upgradeJoinedHub(hub.station, record);
  if (onlyPrepares) await hub.station.server.prepare(hub.share, hub.name);
  else await hub.start();
  await home.network.write({ ...network.record, pin: hub.share.pin });
  if (isNew && !onlyPrepares) await hub.untilServing();
  return hub.station;
}
