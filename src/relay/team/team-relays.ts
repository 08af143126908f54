import { PostriderError } from '../../core/errors.js';
import type { HostReport } from '../../core/monitoring/host-report.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { noteMount } from '../../config/mount-markers.js';
import type { Membership, MountRecord } from '../../config/host-home.js';
import { noteDiskOf } from '../../platform/fs/confined-files.js';
import { CopyGuard } from './copy-guard.js';
import { hasLostAgents, problemsOfNesting, whyNotOurs } from '../../host/overlaps.js';
import { awaitingRoster, refusedCopy, type TeamPart } from './paused-team.js';
import { TeamRelay, type TeamRelayOptions } from './team-relay.js';

export interface TeamRelaysOptions extends Omit<TeamRelayOptions, 'membership' | 'guard'> {
  /** Has `serve` called soon. */
  onChange: () => void;
}

interface Team {
  secret: string;
  guard: CopyGuard;
  part?: TeamPart;
  /** Its part must make way for another. */
  isOutdated?: boolean;
  mounts?: string;
  problems: Problem[];
}

/** Keeps a relay going for each team in which a home has work. */
export class TeamRelays {
  readonly #options: TeamRelaysOptions;
  readonly #teams = new Map<string, Team>();

  constructor(options: TeamRelaysOptions) {
    this.#options = options;
  }

  readonly reports = (): HostReport[] => this.#parts().map((part) => part.report());

  /** Follows the home's files. One team's trouble holds up no other. Calls must not overlap. */
  async serve(): Promise<void> {
    const { home } = this.#options;
    const faults: unknown[] = [];
    const [mounts, memberships] = [home.mounts(), home.memberships()];
    mounts.forEach(noteDiskOf);
    for (const { root } of mounts.filter(({ team }) => !memberships.some((one) => one.team === team)))
      faults.push(
        new PostriderError('wrong_state', `${root} is mounted for a team that this home is not in`),
      );
    for (const [name, { part, secret }] of this.#teams) {
      // The team was deleted. One of the same name may have taken its place.
      if (memberships.some((membership) => membership.secret === secret)) continue;
      this.#teams.delete(name);
      await part?.stop();
    }
    for (const membership of memberships)
      await this.#serveTeam(membership, mounts).catch((error: unknown) => faults.push(error));
    for (const fault of faults) throw fault;
  }

  async stop(): Promise<void> {
    await Promise.allSettled(this.#parts().map((part) => part.stop()));
  }

  #parts(): TeamPart[] {
    return [...this.#teams.values()].flatMap(({ part }) => part ?? []);
  }

  async #serveTeam(membership: Membership, allMounts: MountRecord[]): Promise<void> {
    const { home, log } = this.#options;
    const { team: name } = membership;
    const listed = allMounts.filter(({ team }) => team === name);
    // A team whose mounts are all gone may still have mail to send and receipts to give.
    if (listed.length === 0 && !this.#teams.has(name) && !home.hasServed(name)) return;
    const team = this.#teams.get(name) ?? (await this.#add(membership));
    if (team.isOutdated) {
      const { part } = team;
      Object.assign(team, { isOutdated: false, part: undefined, mounts: undefined });
      await part?.stop();
    }
    team.part ??= await this.#open(membership, team);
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
    team.part.showProblems((team.problems = problems));
    if (team.mounts === JSON.stringify(mounts) || (team.isOutdated as boolean)) return;
    await team.part.serve(mounts);
    team.mounts = JSON.stringify(mounts);
    if (team.part instanceof TeamRelay)
      log.info(
        { team: name, agents: mounts.flatMap(({ agents }) => agents) },
        `Serving ${mounts.length} mount(s)`,
      );
  }

  async #add(membership: Membership): Promise<Team> {
    const { home, journal } = this.#options;
    const onRefused = (): void => this.#replacePartOf(team);
    const guard = new CopyGuard({ home, membership, changes: () => journal.writes, onRefused });
    const team: Team = { secret: membership.secret, guard, problems: [] };
    this.#teams.set(membership.team, team);
    await guard.askIfMoved();
    return team;
  }

  #replacePartOf(team: Team): void {
    team.isOutdated = true;
    this.#options.onChange();
  }

  async #open(membership: Membership, team: Team): Promise<TeamPart> {
    const { guard } = team;
    const log = this.#options.log.child({ team: membership.team });
    const options = { ...this.#options, membership, guard, log };
    if (guard.refusal) return refusedCopy(options, guard.refusal.holder);
    if (!options.home.savedRoster(membership.team))
      return awaitingRoster(options, () => this.#replacePartOf(team));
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
