import { isDeepStrictEqual } from 'node:util';
import { Mutex } from 'async-mutex';
import { seriesOf, whyUnfitForCluster } from '../../broker/server/server-versions.js';
import { greetServer, ClusterConfigLink } from '../../broker/server/system-link.js';
import { PostriderError } from '../../core/errors.js';
import type { Limits } from '../../core/mail/limits.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { FORMAT_VERSION, validateStored } from '../../core/validate.js';
import { hashOf, newSecret } from '../../identity/secrets.js';
import { Loop } from '../../platform/async/loop.js';
import type { ClusterRecord, HubHome, HubIdentity } from '../node/hub-home.js';
import type { Registry } from '../admin/registry.js';
import {
  AWAY_AFTER_MS,
  cardOf,
  CLUSTER_SIZE,
  FIRST_HUB,
  hubCardSchema,
  type HubEntry,
  joiningCardSchema,
  type ClusterConfig,
} from './cluster-config.js';

export interface ClusterOptions {
  home: HubHome;
  identity: HubIdentity;
  registry: Registry;
  limits: Limits;
  log: Logger;
}

/** The first hub's list of those that have joined it. It tells them what they need, whenever they ask. */
export class Cluster {
  readonly #options: ClusterOptions;
  readonly #mutex = new Mutex();
  readonly #link: ClusterConfigLink;
  readonly #listener: Loop;
  readonly #heardAt = new Map<string, number>();
  #record: ClusterRecord;
  #onChange: (() => void) | undefined;

  constructor(options: ClusterOptions) {
    const { home, identity, log } = options;
    this.#options = options;
    this.#record = home.cluster.read() ?? {
      version: FORMAT_VERSION,
      hubs: [],
      invitations: [],
      store: 'single',
    };
    this.#link = new ClusterConfigLink(identity.systemLogin, { answer: (card) => this.#answer(card) });
    this.#listener = new Loop({ job: 'answer the other hubs', log, run: () => this.#listen() });
  }

  get joinedHubs(): HubEntry[] {
    return this.#record.hubs;
  }

  get store(): ClusterRecord['store'] {
    return this.#record.store;
  }

  /** Set once its server is to run as one of three. */
  get ownName(): string | undefined {
    return this.store === 'single' ? undefined : FIRST_HUB;
  }

  start(onChange: () => void): void {
    this.#onChange = onChange;
    this.#listener.wake();
    onChange();
  }

  share(): ClusterConfig {
    const { identity, registry, limits } = this.#options;
    const { operator, gateway: gatewayKeys, hub, authority } = identity.keys;
    const { publicKey, jwt, owner } = operator.system;
    return {
      ...{
        version: FORMAT_VERSION,
        operatorJwt: operator.jwt,
        system: { publicKey, jwt, owner },
        gatewayKeys,
      },
      ...{ hubKey: hub.public, authority, pin: identity.pin, messageBytes: limits.messageBytes },
      hubs: [{ ...cardOf(FIRST_HUB, identity.network), name: FIRST_HUB }, ...this.joinedHubs],
      isReplicated: this.store === 'replicated',
      teams: registry.names().map((name) => ({ name, owner: registry.get(name).account.owner })),
    };
  }

  /** A new team's streams need all three servers. */
  assertAllPresent(): void {
    const isAway = ({ id }: HubEntry): boolean =>
      performance.now() - (this.#heardAt.get(id) ?? -Infinity) > AWAY_AFTER_MS;
    const away = this.store === 'single' ? undefined : this.joinedHubs.find(isAway);
    if (away)
      throw new PostriderError(
        'unreachable',
        `A new team needs all three hubs, and hub ${away.name} is away`,
      );
  }

  /** Has the joined hubs ask at once. */
  announce(): void {
    this.#link.announce();
  }

  /** Returns the invitation's secret. */
  async invite(name: string, lifeMs: number): Promise<string> {
    const secret = newSecret();
    await this.#change((record) => {
      if (name === FIRST_HUB)
        throw new PostriderError('already_exists', `"${FIRST_HUB}" is the first hub's own name`);
      assertRoomFor(record, name);
      record.invitations = record.invitations.filter(({ expiresAtMs }) => expiresAtMs > Date.now());
      record.invitations.push({ name, secretHash: hashOf(secret), expiresAtMs: Date.now() + lifeMs });
    });
    return secret;
  }

  async admit(secret: string, written: unknown): Promise<ClusterConfig> {
    const { server, ...card } = validateStored(joiningCardSchema, written, 'The joining hub');
    await this.#change(async (record) => {
      const invitation = record.invitations.find(({ secretHash }) => secretHash === hashOf(secret));
      // The hub that used it may ask again, after a lost reply, unless it has been replaced since.
      const isRepeat = invitation?.usedBy === card.id && record.hubs.some(({ id }) => id === card.id);
      if (
        !invitation ||
        invitation.expiresAtMs < Date.now() ||
        (invitation.usedBy !== undefined && !isRepeat)
      )
        throw new PostriderError(
          'unauthenticated',
          'The invitation is used, expired or unknown: ask for a new one',
        );
      const { name } = invitation;
      assertRoomFor(record, name);
      const rival = this.share().hubs.find(
        (hub) => hub.name !== name && hub.cluster.some((one) => card.cluster.includes(one)),
      );
      if (rival)
        throw new PostriderError(
          'already_exists',
          `Hub ${rival.name} has the address ${card.cluster.join(', ')} too: see --advertise and --cluster-port`,
        );
      if (server) await this.#assertFits(name, server);
      invitation.usedBy = card.id;
      record.hubs = [...record.hubs.filter((hub) => hub.name !== name), { ...card, name }];
      if (!isRepeat) this.#options.log.info({ hub: name }, 'A hub joined');
    });
    return this.share();
  }

  setStore(store: ClusterRecord['store']): Promise<void> {
    return this.#change((record) => {
      record.store = store;
    });
  }

  async stop(): Promise<void> {
    await this.#listener.stop();
    await this.#link.close();
  }

  /** A cluster that exists can have a hub replaced, however old its servers are. */
  async #assertFits(name: string, version: string): Promise<void> {
    const own = await greetServer(this.#options.identity.systemLogin);
    if (this.store !== 'single' && seriesOf(version) === seriesOf(own.version)) return;
    const why = whyUnfitForCluster([
      { name: FIRST_HUB, version: own.version },
      { name, version },
    ]);
    if (why)
      throw new PostriderError(
        'wrong_state',
        `${why}. Start an old hub with --upgrade-server, or name a server for the new one in POSTRIDER_NATS_SERVER. The invitation is still good`,
      );
  }

  /** A hub that has moved says so as it asks. One that has been replaced finds itself missing from the answer. */
  async #answer(written: unknown): Promise<ClusterConfig> {
    const card = validateStored(hubCardSchema, written, 'A hub');
    this.#heardAt.set(card.id, performance.now());
    await this.#change((record) => {
      record.hubs = record.hubs.map((hub) => (hub.id === card.id ? { ...card, name: hub.name } : hub));
    });
    const share = this.share();
    return share.hubs.some(({ id }) => id === card.id) ? share : { ...share, teams: [] };
  }

  async #listen(): Promise<number | undefined> {
    if (this.joinedHubs.length === 0) return undefined;
    await this.#link.connect();
    return 500;
  }

  #change(rule: (draft: ClusterRecord) => void | Promise<void>): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      const [before, draft] = [this.#record, structuredClone(this.#record)];
      await rule(draft);
      if (isDeepStrictEqual(draft, before)) return;
      await this.#options.home.cluster.write(draft);
      this.#record = draft;
      if (isDeepStrictEqual(draft.hubs, before.hubs)) return;
      this.#listener.wake();
      this.announce();
      this.#onChange?.();
    });
  }
}

function assertRoomFor({ hubs }: ClusterRecord, name: string): void {
  if (hubs.filter((hub) => hub.name !== name).length < CLUSTER_SIZE - 1) return;
  const names = hubs.map((hub) => hub.name).join(' or ');
  throw new PostriderError(
    'wrong_state',
    `The cluster has its ${CLUSTER_SIZE} hubs. To replace ${names}, invite that name again`,
  );
}
