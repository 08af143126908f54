// A hub that has joined the first. It runs a gateway at once, and a server when there are three.
import { isDeepStrictEqual } from 'node:util';
import { ShareLink } from '../../broker/system-link.js';
import { PostriderError } from '../../core/errors.js';
import { FORMAT_VERSION, validateStored } from '../../core/validate.js';
import type { Gateway } from '../../gateway/gateway.js';
import { newSecret } from '../../identity/secrets.js';
import { assertReachable } from '../../platform/address.js';
import { Loop } from '../../platform/loop.js';
import { pause } from '../../platform/waiting.js';
import type { JoinedRecord } from '../hub-home.js';
import {
  accessTo,
  cardOf,
  CLUSTER_SIZE,
  type HubCard,
  type Share,
  shareSchema,
  systemLogin,
} from '../share.js';
import { type Premises, Station } from '../station.js';
import { Deputy } from './deputy.js';

const ASK_EVERY_MS = 1000;
const AWAY_AFTER_MS = 3000;

/** Trades an invitation for the share, as JSON, and says at which of the first hub's addresses it was given. */
export type Joining = (
  card: HubCard,
) => Promise<{ shareJson: string; natsVia: (first: HubCard) => string[] }>;

const shareIn = (value: unknown): Share => validateStored(shareSchema, value, "The first hub's answer");

async function join(
  { home, network }: Premises,
  joining: Joining | undefined,
): Promise<Required<JoinedRecord>> {
  // The id is saved first: if the answer is lost, the same invitation works again.
  const record = home.joined.read() ?? { version: FORMAT_VERSION, id: newSecret(), firstNats: [] };
  if (record.share) return { ...record, share: record.share };
  if (!joining) throw new PostriderError('invalid', 'This hub has yet to join: give it --join');
  await home.joined.write(record);
  const { shareJson, natsVia } = await joining(cardOf(record.id, network));
  const share = shareIn(JSON.parse(shareJson));
  const joined = { ...record, share, firstNats: share.hubs.slice(0, 1).flatMap(natsVia) };
  await home.joined.write(joined);
  await home.network.write({ ...network.record, pin: share.pin });
  await assertReachable("the first hub's NATS", joined.firstNats, 'Open that port, and start this hub again');
  return joined;
}

class JoinedHub {
  readonly station: Station;
  readonly #link: ShareLink;
  readonly #loop: Loop;
  #record: Required<JoinedRecord>;
  #gateway: Gateway | undefined;
  #deputies: Deputy[] = [];
  #heardAt = performance.now();
  #isServerStale = false;

  constructor(premises: Premises, record: Required<JoinedRecord>) {
    this.#record = record;
    this.station = new Station(premises, record.share);
    this.#loop = new Loop({
      job: 'hear from the first hub',
      log: premises.log,
      run: () => this.#ask(),
      everyMs: ASK_EVERY_MS,
    });
    this.#link = new ShareLink(systemLogin(record.share, this.#nats), { onChange: this.#loop.wake });
  }

  get share(): Share {
    return this.#record.share;
  }

  get name(): string {
    const own = this.share.hubs.find(({ id }) => id === this.#record.id);
    if (own) return own.name;
    throw new PostriderError(
      'unauthenticated',
      'Another hub has taken the place of this one. To come back, join from a new home',
    );
  }

  async start(): Promise<void> {
    const { station } = this;
    await this.#runServer();
    this.#gateway = await station.serve(() => this.share, this.#nats);
    station.atEnd(async () => {
      await this.#loop.stop();
      await Promise.all([this.#link.close(), this.#dismissDeputies()]);
    });
    this.#loop.wake();
  }

  /** Until every team is served from the cluster, or, before there is one, from the first hub. */
  async untilServing(): Promise<void> {
    const { signal } = this.station;
    while (
      !this.#gateway?.isReady() ||
      !this.station.server.isInStep ||
      (this.share.hubs.length === CLUSTER_SIZE && !this.share.isReplicated)
    ) {
      await pause(50, signal);
      signal.throwIfAborted();
    }
  }

  /** Its own server, once it has one, and else the others'. */
  get #nats(): string[] {
    const others = this.share.hubs.flatMap(({ id, nats }) => (id === this.#record.id ? [] : nats));
    return [this.station.network.local.nats, ...this.#record.firstNats, ...others];
  }

  async #runServer(): Promise<void> {
    const { name, share } = this;
    if (share.hubs.length === CLUSTER_SIZE) await this.station.server.run(share, name);
  }

  async #ask(): Promise<void> {
    const { home, network, log } = this.station;
    const answer = await this.#link.ask(cardOf(this.#record.id, network)).catch((error: unknown) => {
      if (this.#deputies.length === 0 && performance.now() - this.#heardAt > AWAY_AFTER_MS)
        this.#deputies = this.share.teams.map(
          (team) => new Deputy(accessTo(this.share, team, this.#nats), home.folder, log),
        );
      throw error;
    });
    this.#heardAt = performance.now();
    await this.#dismissDeputies();
    const share = shareIn(answer);
    if (!isDeepStrictEqual(share, this.share)) {
      await home.joined.write({ ...this.#record, share });
      this.#record = { ...this.#record, share };
      this.#gateway?.followDirectory();
      this.#isServerStale = true;
    }
    if (!this.#isServerStale) return;
    if (!share.hubs.some(({ id }) => id === this.#record.id)) await this.station.server.stop();
    await this.#runServer();
    this.#isServerStale = false;
  }

  async #dismissDeputies(): Promise<void> {
    await Promise.all(this.#deputies.splice(0).map((deputy) => deputy.close()));
  }
}

export async function startJoinedHub(
  premises: Premises,
  { joining, onlyPrepares }: { joining?: Joining; onlyPrepares: boolean },
): Promise<Station> {
  const { home, network } = premises;
  const isNew = !home.joined.read()?.share;
  const hub = new JoinedHub(premises, await join(premises, joining));
  await hub.station.publishAuthority();
  if (onlyPrepares) await hub.station.server.prepare(hub.share, hub.name);
  else await hub.start();
  await home.network.write({ ...network.record, pin: hub.share.pin });
  if (isNew && !onlyPrepares) await hub.untilServing();
  return hub.station;
}
