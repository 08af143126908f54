import {
  COPY_REPORTS_EVERY_MS,
  problemOfCopy,
  readHostRecord,
  writeHostRecord,
} from '../../broker/team/host-record.js';
import { TeamLink } from '../../broker/connection/team-link.js';
import { isoAt } from '../../core/text/duration.js';
import type { HostReport } from '../../core/monitoring/host-report.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { homeLocationOf } from '../../config/relay-runs.js';
import { signerFor } from '../../identity/signatures.js';
import { release } from '../../config/environment.js';
import { Loop } from '../../platform/async/loop.js';
import { aborted, Scope, within } from '../../platform/async/abort.js';
import type { Service } from '../../platform/async/service.js';
import { teamAccessOf } from '../../host/team-access.js';
import { STOP_TIMEOUT_MS, type TeamRelayOptions } from './team-relay.js';

type Options = Pick<TeamRelayOptions, 'home' | 'membership' | 'log'>;

/** Runs on each connection to the hub. */
interface Job {
  job: string;
  run: (link: TeamLink) => Promise<void>;
  everyMs?: number;
  onStop?: (link: TeamLink) => Promise<void>;
}

/** Stands in for a `TeamRelay` while the team's mounts cannot be served. It reports why, and waits. */
export class PausedTeam implements Service {
  readonly #options: Options;
  readonly #problem: Problem;
  readonly #job: Job;
  readonly #link: TeamLink;
  readonly #loop: Loop;

  constructor(options: Options, problem: Problem, job: Job) {
    const { membership, log } = options;
    this.#options = options;
    this.#problem = problem;
    this.#job = job;
    this.#link = new TeamLink(teamAccessOf(membership), log);
    this.#loop = new Loop({ ...job, log, run: () => job.run(this.#link) });
  }

  async start(): Promise<void> {
    const { home, membership, log } = this.#options;
    log.error({}, `${this.#problem.text}. ${this.#problem.fix}`);
    const saved = home.savedRoster(membership.team);
    if (saved) this.#link.offerRoster(saved);
    this.#link.on('connect', this.#loop.wake).start();
    await home
      .reportFile(membership.team)
      .write(this.report())
      .catch(() => undefined);
  }

  report(): HostReport {
    return {
      ...{ version: FORMAT_VERSION, release: release(), at: isoAt(Date.now()), isConnected: false },
      ...{ agents: [], problems: [this.#problem], failures: [] },
    };
  }

  async stop(): Promise<void> {
    const finished = this.#loop
      .stop()
      .then(() => this.#job.onStop?.(this.#link))
      .catch(() => undefined);
    await within(new Scope([], STOP_TIMEOUT_MS), (timeout) => Promise.race([finished, aborted(timeout)]));
    await this.#link.stop();
    this.#options.log.problems.close();
  }
}

/** For a refused copy of a home. Only the other copy answers presence polls, so `status` finds this one in the hub's record. */
export function refusedCopy(options: Options, holder: string | undefined): PausedTeam {
  const { host: name, signingKeys } = options.membership;
  const place = homeLocationOf(options.home.folder);
  async function recordCopy({ session }: TeamLink, copy: { place: string } | undefined): Promise<void> {
    for (let tries = 0; session && tries < 3; tries++) {
      const { connection } = session;
      const { sequence, record } = await readHostRecord(connection, { name, signingKey: signingKeys.public });
      const writer = { name, sign: signerFor(signingKeys), after: sequence };
      if (!record || (await writeHostRecord(connection, { ...record, copy }, writer))) return;
    }
  }
  return new PausedTeam(options, problemOfCopy(name, place, holder), {
    job: 'tell the hub of this copy',
    run: (link) => recordCopy(link, { place }),
    everyMs: COPY_REPORTS_EVERY_MS,
    onStop: (link) => recordCopy(link, undefined),
  });
}

/** Without a roster, nothing says which agents are still this host's. */
export function awaitingRoster(options: Options, onRoster: () => void): PausedTeam {
  const { home, membership } = options;
  const problem = {
    code: 'roster_missing',
    subject: membership.team,
    text: `The saved roster of team ${membership.team} is missing or damaged, and its mail waits until the hub gives a new one`,
    fix: 'The relay fetches it by itself. If this lasts, "postrider doctor" shows where the way to the hub is cut',
  };
  return new PausedTeam(options, problem, {
    job: 'save the roster',
    async run({ roster }) {
      if (!roster) return;
      await home.saveRoster(roster);
      onRoster();
    },
  });
}
