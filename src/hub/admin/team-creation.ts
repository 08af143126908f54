import { STREAMS } from '../../broker/subjects.js';
import { translated } from '../../broker/connection/nats-errors.js';
import { messageOf, PostriderError } from '../../core/errors.js';
import type { Limits } from '../../core/mail/limits.js';
import type { Cluster } from '../cluster/cluster.js';
import type { TeamReconcilerOptions } from '../maintenance/team-reconciler.js';
import type { TeamReconcilers } from '../maintenance/team-reconcilers.js';
import type { TeamRecord } from '../node/hub-home.js';
import { assertNameFits } from './team-rules.js';

export interface AdministrationOptions extends Pick<TeamReconcilerOptions, 'identity' | 'registry' | 'log'> {
  limits: Limits;
  reconcilers: TeamReconcilers;
  cluster: Cluster;
}

/** A new team has only the hub's own host, its command line and the first queue. */
const isUnchanged = (team: TeamRecord): boolean =>
  [team.hosts, team.agents, team.queues].every(({ length }) => length === 1) &&
  [team.invitations, team.formerHolders, team.revocations].every(({ length }) => length === 0);

/** Makes the teams that calls name, and removes a new team again if every call that wanted it has failed. */
export class TeamCreation {
  readonly #options: AdministrationOptions;
  /** The teams that no call has succeeded in yet, with the number of calls under way. */
  readonly #provisional = new Map<string, { calls: number }>();
  readonly #removals = new Map<string, Promise<void>>();

  constructor(options: AdministrationOptions) {
    this.#options = options;
  }

  /** Runs `work` once the team is there and its store answers. The signal is aborted when the caller gives up. */
  async within<T>(team: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    const { registry, reconcilers, cluster, limits, log } = this.#options;
    await this.#removals.get(team);
    reconcilers.assertRunning();
    if (!registry.has(team)) {
      assertNameFits(team, limits);
      cluster.assertAllPresent();
      if (!this.#provisional.has(team)) this.#provisional.set(team, { calls: 0 });
    }
    const provisional = this.#provisional.get(team);
    if (provisional) provisional.calls++;
    try {
      if (await registry.ensureTeam(team)) {
        log.info({ team }, 'Created a team');
        cluster.announce();
      }
      const { link } = reconcilers.of(team);
      // A new team gets all the time that its caller has, since another try would start from nothing.
      await (provisional ? link.whenConnected(signal) : link.sessionSoon(signal));
      signal.throwIfAborted();
      const result = await work();
      this.#provisional.delete(team);
      return result;
    } finally {
      if (provisional && --provisional.calls === 0 && this.#provisional.delete(team))
        await this.#remove(team);
    }
  }

  /** For a command that made a team and then failed. Does nothing if anybody has used the team. */
  async abandon(team: string): Promise<void> {
    const { registry, reconcilers } = this.#options;
    if (!registry.has(team)) throw new PostriderError('not_found', `There is no team "${team}"`);
    const { manager } = (await reconcilers.of(team).link.sessionSoon()).connection;
    for (const stream of [STREAMS.mail, STREAMS.board])
      if ((await translated(() => manager.streams.info(stream))).state.last_seq > 0) return;
    await this.#remove(team);
  }

  /** Removes the record without waiting for the store. If the store is away, little can have been created in it. */
  async #remove(team: string): Promise<void> {
    const { registry, reconcilers, cluster, log } = this.#options;
    if (!registry.has(team) || !isUnchanged(registry.get(team))) return;
    const warn = (error: unknown): void =>
      log.warn({ team, cause: messageOf(error) }, 'Cannot fully remove an unused team');
    const remove = async (): Promise<void> => {
      const emptied = reconcilers.of(team).deleteStore().catch(warn);
      const stopped = reconcilers.remove(team);
      await registry.remove(team);
      cluster.announce();
      log.info({ team }, 'Removed a team whose first use failed');
      await Promise.all([emptied, stopped]);
    };
    const removal = remove().catch(warn);
    this.#removals.set(team, removal);
    await removal;
    this.#removals.delete(team);
  }
}
