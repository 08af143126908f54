import { isDeepStrictEqual } from 'node:util';
import { ClusterConfigLink, whyOutOfSync } from '../../broker/server/system-link.js';
import { messageOf, PostriderError } from '../../core/errors.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import { pause } from '../../platform/async/abort.js';
import type { JoinedRecord } from './hub-home.js';
import {
  accessTo,
  AWAY_AFTER_MS,
  hubInfoOf,
  CLUSTER_SIZE,
  type ClusterConfig,
  clusterConfigIn,
  systemLogin,
} from '../cluster/cluster-config.js';
import type { HubContext } from './hub-context.js';
import { createNode, type HubGateway, type HubNode, type StartOptions } from './hub-node.js';
import { upgradeJoinedHub } from '../cluster/cluster-upgrade.js';
import { StandbyCleaner, hasMailToReturn } from '../cluster/standby-cleaner.js';
import { joinFirstHub, type Joining } from '../cluster/joining.js';

const ASK_EVERY_MS = 1000;

/** A hub that has joined the first. It runs a gateway at once, and a server when there are three. */
class JoinedHub implements Service {
  readonly #node: HubNode;
  readonly #serve: StartOptions['serve'];
  readonly #link: ClusterConfigLink;
  readonly #loop: Loop;
  readonly #standbyCleaners = new Map<string, StandbyCleaner>();
  #record: Required<JoinedRecord>;
  #gateway: HubGateway | undefined;
  #answeredAt = performance.now();
  #isServerStale = true;

  constructor(node: HubNode, record: Required<JoinedRecord>, serve: StartOptions['serve']) {
    this.#record = record;
    this.#serve = serve;
    this.#node = node;
    this.#loop = new Loop({
      job: 'hear from the first hub',
      log: node.log,
      run: () => this.#follow(),
      everyMs: ASK_EVERY_MS,
    });
    // The first hub's server first: until the cluster has formed, ours has no route to it.
    const login = systemLogin(record.share, [...record.firstNats, ...this.#nats]);
    // Only `start` may wake the loop first, or it would run beside that start, and outlive a failed one.
    this.#link = new ClusterConfigLink(login, { onChange: () => this.#gateway && this.#loop.wake() });
  }

  get config(): ClusterConfig {
    return this.#record.share;
  }

  get name(): string | undefined {
    return this.config.hubs.find(({ id }) => id === this.#record.id)?.name;
  }

  async start(): Promise<void> {
    const node = this.#node;
    node.atEnd(() => this.#link.close());
    // Ask before the server starts, since another hub may have taken this one's name by now.
    await this.#ask().catch(() => undefined);
    node.signal.throwIfAborted();
    await this.#runServer();
    this.#gateway = await this.#serve(node, { config: () => this.config, nats: this.#nats });
    this.#loop.wake();
  }

  async stop(): Promise<void> {
    await this.#loop.stop();
    await Promise.all([...this.#standbyCleaners.values()].map((cleaner) => cleaner.stop()));
  }

  /** Waits until it serves every team and, in a cluster, has its own copy of every stream. */
  async untilServing(): Promise<void> {
    const { signal, network } = this.#node;
    const hasAllStreams = async (): Promise<boolean> =>
      this.config.isReplicated &&
      !(await whyOutOfSync(systemLogin(this.config, [network.local.nats]), { withStreams: true }).catch(
        messageOf,
      ));
    while (
      !this.#gateway?.isReady() ||
      (this.config.hubs.length === CLUSTER_SIZE && !(await hasAllStreams()))
    ) {
      await pause(200, signal);
      signal.throwIfAborted();
    }
  }

  /** Its own server, once it has one, and else the others'. */
  get #nats(): string[] {
    const others = this.config.hubs.flatMap(({ id, nats }) => (id === this.#record.id ? [] : nats));
    return [this.#node.network.local.nats, ...this.#record.firstNats, ...others];
  }

  async #runServer(): Promise<void> {
    if (this.#isServerStale && this.config.hubs.length === CLUSTER_SIZE)
      await this.#node.server.run(this.config, this.name);
    this.#isServerStale = false;
  }

  async #follow(): Promise<void> {
    try {
      await this.#ask();
    } finally {
      await this.#syncStandbyCleaners();
    }
    await this.#runServer();
  }

  async #ask(): Promise<void> {
    const { home, network, fail } = this.#node;
    const config = clusterConfigIn(await this.#link.ask(hubInfoOf(this.#record.id, network)));
    this.#answeredAt = performance.now();
    if (!config.hubs.some(({ id }) => id === this.#record.id)) {
      const advice =
        'Another has taken its place, or the first was restored from an older backup. To come back, join from a new home';
      fail(new PostriderError('unauthenticated', `The first hub does not know this one. ${advice}`));
    } else if (!isDeepStrictEqual(config, this.config)) {
      await home.joined.write({ ...this.#record, share: config });
      this.#record = { ...this.#record, share: config };
      this.#isServerStale = true;
      this.#gateway?.syncTeams();
    }
  }

  async #syncStandbyCleaners(): Promise<void> {
    const { home, log } = this.#node;
    const isFirstAway = performance.now() - this.#answeredAt > AWAY_AFTER_MS;
    const teams = this.config.teams.filter(({ name }) => isFirstAway || hasMailToReturn(home.folder, name));
    for (const [name, cleaner] of this.#standbyCleaners) {
      if (teams.some((team) => team.name === name)) continue;
      this.#standbyCleaners.delete(name);
      await cleaner.stop();
    }
    for (const team of teams.filter(({ name }) => !this.#standbyCleaners.has(name))) {
      const cleaner = new StandbyCleaner(accessTo(this.config, team, this.#nats), home.folder, log);
      this.#standbyCleaners.set(team.name, cleaner);
      cleaner.start();
    }
  }
}

export async function startJoinedHub(
  context: HubContext,
  { onlyPrepares, upgradesServer, serve }: StartOptions,
  joining: Joining | undefined,
): Promise<HubNode> {
  const { home, network } = context;
  const isNew = !home.joined.read()?.share;
  const record = await joinFirstHub(context, joining);
  const node = await createNode(context, record.share);
  const hub = new JoinedHub(node, record, serve);
  if (upgradesServer) await upgradeJoinedHub(node, record);
  if (onlyPrepares) await node.server.prepare(hub.config, hub.name);
  else {
    await hub.start();
    context.atEnd(() => hub.stop());
  }
  await home.network.write({ ...network.record, pin: hub.config.pin });
  if (isNew && !onlyPrepares) await hub.untilServing();
  return node;
}
