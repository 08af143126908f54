import { isDeepStrictEqual } from 'node:util';
import { Mutex } from 'async-mutex';
import { hostJwt, newHostKeys, newTeamAccount, publicHalvesOf } from '../../broker/server/accounts.js';
import { PostriderError } from '../../core/errors.js';
import type { Limits } from '../../core/mail/limits.js';
import { DEFAULT_QUEUE } from '../../core/team/names.js';
import type { RosterRecord } from '../../core/team/roster.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { type GateName, GATES } from '../../core/vocabulary.js';
import { HostHome, type Membership } from '../../config/host-home.js';
import { gateFor, type Settings } from '../../config/settings.js';
import type { HubHome, HubIdentity, TeamRecord } from '../node/hub-home.js';
import type { HubEntry } from '../cluster/cluster-config.js';
import { addHost, assertNameFits, assertNamesApart, dropExpired, OWN_HOST } from './team-rules.js';

/** The hub's teams. Changes are made one at a time, and each is on disk before anybody can see it. */
export class Registry {
  readonly #home: HubHome;
  readonly #identity: HubIdentity;
  readonly #limits: Limits;
  readonly #gates: Settings['gates'];
  readonly #hubs: () => HubEntry[];
  /** As `<team>/<gate>`. Further gateways name theirs again whenever a roster lacks them. */
  readonly #furtherGates = new Set<string>();
  readonly #mutex = new Mutex();
  #teams: Map<string, TeamRecord>;

  constructor(home: HubHome, identity: HubIdentity, { limits, gates }: Settings, hubs: () => HubEntry[]) {
    this.#hubs = hubs;
    this.#gates = gates;
    this.#home = home;
    this.#identity = identity;
    this.#limits = limits;
    this.#teams = new Map(home.teams().map((team) => [team.name, team]));
  }

  names(): string[] {
    return [...this.#teams.keys()];
  }

  has(name: string): boolean {
    return this.#teams.has(name);
  }

  get(name: string): TeamRecord {
    const team = this.#teams.get(name);
    if (!team) throw new PostriderError('not_found', `There is no team "${name}"`);
    return team;
  }

  rosterOf(name: string, team = this.get(name)): RosterRecord {
    const { revision, hosts, agents, queues, layoutOptions, formerHolders, revocations } = team;
    const [limits, gatewayKey] = [this.#limits, this.#identity.keys.gateway.public];
    return {
      version: FORMAT_VERSION,
      team: name,
      revision,
      limits,
      gatewayKey,
      hosts,
      agents,
      queues,
      hubs: this.#hubs().map(({ name, grpc, nats }) => ({ name, grpc, nats })),
      gates: GATES.filter(
        (gate) => gateFor(this.#gates, gate, name) ?? this.#furtherGates.has(`${name}/${gate}`),
      ),
      layoutOptions,
      formerHolders,
      revocations,
      features: ['shared-bodies'],
    };
  }

  requireGates(team: string, gates: GateName[]): void {
    for (const gate of gates) this.#furtherGates.add(`${team}/${gate}`);
  }

  /** Returns whether the team is new. */
  ensureTeam(name: string): Promise<boolean> {
    return this.#mutex.runExclusive(async () => {
      if (this.#teams.has(name)) return false;
      assertNameFits(name, this.#limits);
      const account = await newTeamAccount(this.#identity.keys.operator, name);
      const keys = newHostKeys();
      const publicKeys = publicHalvesOf(keys);
      const ownHost = { ...keys, natsJwt: await hostJwt(account, OWN_HOST, publicKeys.natsKey) };
      const members = {
        hosts: [],
        agents: [],
        queues: [DEFAULT_QUEUE],
        layoutOptions: {},
        formerHolders: [],
        revocations: [],
        invitations: [],
      };
      const team: TeamRecord = { name, revision: Date.now(), account, ownHost, ...members };
      addHost(team, OWN_HOST, publicKeys);
      await this.#save(team);
      await this.registerOwnHome();
      return true;
    });
  }

  /** If the rule throws, nothing is changed. */
  change<T>(name: string, rule: (draft: TeamRecord) => T | Promise<T>): Promise<T> {
    return this.#mutex.runExclusive(async () => {
      const draft = structuredClone(this.get(name));
      const now = Date.now();
      draft.revision = Math.max(draft.revision + 1, now);
      dropExpired(draft, this.#limits, now);
      const result = await rule(draft);
      assertNamesApart(draft);
      await this.#save(draft);
      return result;
    });
  }

  /** The roster that a change would give. Nothing is changed. */
  preview(name: string, rule: (draft: TeamRecord) => void): RosterRecord {
    const draft = structuredClone(this.get(name));
    rule(draft);
    assertNamesApart(draft);
    return this.rosterOf(name, draft);
  }

  /** The hub's own home forgets the team first, so that a crash leaves no mount without a team. */
  remove(name: string): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      await new HostHome(this.#home.home).forgetMountsOf(name);
      const teams = new Map(this.#teams);
      teams.delete(name);
      await this.#home.saveTeams([...teams.values()]);
      this.#teams = teams;
      await this.registerOwnHome();
    });
  }

  /** Makes the hub's home a host of each of its teams, at the hub's present addresses. Safe to repeat. */
  async registerOwnHome(): Promise<void> {
    const { network, keys, pin } = this.#identity;
    const { grpc: gatewayAddress, nats: natsAddress } = network.local;
    const endpoint = {
      gatewayAddress,
      natsAddress,
      also: { grpc: [], nats: [] },
      pin,
      hubKey: keys.hub.public,
    };
    const own = [...this.#teams.values()].map(({ name, ownHost }): Membership => {
      return { ...ownHost, team: name, host: OWN_HOST, ...endpoint };
    });
    const home = new HostHome(this.#home.home);
    const foreign = (all: Membership[]): Membership[] =>
      all.filter(({ hubKey }) => hubKey !== keys.hub.public);
    // A team that this home joined on another hub keeps its name here.
    const merged = (all: Membership[]): Membership[] => [
      ...foreign(all),
      ...own.filter(({ team }) => !foreign(all).some((other) => other.team === team)),
    ];
    if (isDeepStrictEqual(home.memberships(), merged(home.memberships()))) return;
    await home.updateHost((host) => ({ ...host, memberships: merged(host.memberships) }));
  }

  async #save(team: TeamRecord): Promise<void> {
    const teams = new Map(this.#teams).set(team.name, team);
    await this.#home.saveTeams([...teams.values()]);
    this.#teams = teams;
  }
}
