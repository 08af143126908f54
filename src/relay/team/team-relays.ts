import { EventEmitter } from 'node:events';
import { PostriderError } from '../../core/errors.js';
import type { HostReport } from '../../core/monitoring/host-report.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { noteMount } from '../../config/mount-markers.js';
import type { Membership, MountRecord } from '../../config/host-home.js';
import { noteDiskOf } from '../../layouts/kit/mount-root.js';
import { hasLostAgents, problemsOfNesting, whyNotOurs } from '../../host/overlaps.js';
import { HomeCopyGuard } from './home-copy-guard.js';
import { awaitingRoster, type PausedTeam, refusedCopy } from './paused-team.js';
import { TeamRelay, type TeamRelayOptions } from './team-relay.js';
import { spawnsFor } from './spawning.js';

type TeamRelaysOptions = Omit<TeamRelayOptions, 'membership' | 'guard'>;

interface Team {
  secret: string;
  guard: HomeCopyGuard;
  relay?: TeamRelay | PausedTeam;
  /** Its relay must be replaced, since the team has been paused or can go on. */
  isOutdated?: boolean;
  /** The mounts that it serves, as JSON. */
  mounts?: string;
  problems: Problem[];
}

/** Runs a relay for each team in which a home has work. On `change`, `serve` should be called soon. */
export class TeamRelays extends EventEmitter<{ change: [] }> {
  readonly #options: TeamRelaysOptions;
  readonly #teams = new Map<string, Team>();

  constructor(options: TeamRelaysOptions) {
    super();
    this.#options = options;
  }

  readonly reports = (): HostReport[] => this.#relays().map((relay) => relay.report());

  /** Brings the relays in line with the home's files. An error in one team holds up no other. Calls must not overlap. */
  async serve(): Promise<void> {
    const { home } = this.#options;
    const errors: unknown[] = [];
    const [mounts, memberships] = [home.mounts(), home.memberships()];
    mounts.forEach(noteDiskOf);
    for (const { root } of mounts.filter(({ team }) => !memberships.some((one) => one.team === team)))
      errors.push(
        new PostriderError('wrong_state', `${root} is mounted for a team that this home is not in`),
      );
    for (const [name, { relay, secret }] of this.#teams) {
      // The team was deleted. One of the same name may have taken its place.
      if (memberships.some((membership) => membership.secret === secret)) continue;
      this.#teams.delete(name);
      await relay?.stop();
    }
    for (const membership of memberships)
      await this.#serveTeam(membership, mounts).catch((error: unknown) => errors.push(error));
    for (const error of errors) throw error;
  }

  async stop(): Promise<void> {
    await Promise.allSettled(this.#relays().map((relay) => relay.stop()));
  }

  #relays(): (TeamRelay | PausedTeam)[] {
    return [...this.#teams.values()].flatMap(({ relay }) => relay ?? []);
  }

  async #serveTeam(membership: Membership, allMounts: MountRecord[]): Promise<void> {
    const { home, log } = this.#options;
    const { team: name } = membership;
    const listed = allMounts.filter(({ team }) => team === name);
    // A team whose mounts are all gone may still have mail to send and receipts to give.
    if (
      listed.length === 0 &&
      !this.#teams.has(name) &&
      !home.hasServed(name) &&
      !spawnsFor(home.folder, name)
    )
      return;
    const team = this.#teams.get(name) ?? (await this.#add(membership));
    if (team.isOutdated) {
      const outdated = team.relay;
      Object.assign(team, { isOutdated: false, relay: undefined, mounts: undefined });
      await outdated?.stop();
    }
    const relay = team.relay ?? (await this.#create(membership, team));
    if (!team.relay) await relay.start();
    team.relay = relay;
    const [mounts, problems]: [MountRecord[], Problem[]] = [[], []];
    for (const mount of team.guard.refusal ? [] : listed) {
      const problem = await whyNotOurs(mount, home);
      if (!problem) {
        if (!hasLostAgents(mount, home)) noteMount(mount, home);
        mounts.push(mount);
      }
      problems.push(...(problem ? [problem] : problemsOfNesting(mount, allMounts)));
    }
    for (const { text, fix } of problems)
      if (!team.problems.some((known) => known.text === text)) log.warn({ team: name }, `${text}. ${fix}`);
    team.problems = problems;
    if (!(relay instanceof TeamRelay)) return;
    relay.showProblems(problems);
    relay.offerProfiles();
    if (team.mounts === JSON.stringify(mounts) || (team.isOutdated as boolean)) return;
    await relay.serve(mounts);
    team.mounts = JSON.stringify(mounts);
    log.info(
      { team: name, agents: mounts.flatMap(({ agents }) => agents) },
      `Serving ${mounts.length} mount(s)`,
    );
  }

  async #add(membership: Membership): Promise<Team> {
    const { home, journal } = this.#options;
    const guard = new HomeCopyGuard({ home, membership, journal });
    const team: Team = { secret: membership.secret, guard, problems: [] };
    guard.on('refused', () => this.#markOutdated(team));
    this.#teams.set(membership.team, team);
    await guard.askIfMoved();
    return team;
  }

  #markOutdated(team: Team): void {
    team.isOutdated = true;
    this.emit('change');
  }

  async #create(membership: Membership, team: Team): Promise<TeamRelay | PausedTeam> {
    const { guard } = team;
    const log = this.#options.log.child({ team: membership.team });
    const options = { ...this.#options, membership, guard, log };
    if (guard.refusal) return refusedCopy(options, guard.refusal.holder);
    if (!options.home.savedRoster(membership.team))
      return awaitingRoster(options, () => this.#markOutdated(team));
    await dropEarlierRecords(options);
    return new TeamRelay(options);
  }
}

/** What the journal holds for a deleted team must not reach a new one of the same name. */
async function dropEarlierRecords({ journal, membership, log }: TeamRelayOptions): Promise<void> {
  const { team, signingKeys } = membership;
  const identities = journal.table<string>('@identity');
  if ((identities.get(team) ?? signingKeys.public) !== signingKeys.public) {
    log.warn(
      {},
      'This host has joined anew, after a revocation or the deletion of its team. The earlier journal is dropped',
    );
    const records = journal.table(team);
    for await (const [key] of records.entries()) records.delete(key);
  }
  identities.put(team, signingKeys.public);
}
