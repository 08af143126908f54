// What a relay does in a team whose mounts it cannot serve: it says why, and waits.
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
import { placeOf } from '../../config/relay-runs.js';
import { signerFor } from '../../identity/signatures.js';
import { release } from '../../config/environment.js';
import { Loop } from '../../platform/async/loop.js';
import { aborted, Scope, within } from '../../platform/async/abort.js';
import { teamAccessOf } from '../host-context.js';
import type { TeamRelay, TeamRelayOptions } from './team-relay.js';

const PATIENCE_MS = 2000;

export type TeamPart = Pick<TeamRelay, 'serve' | 'stop' | 'report' | 'showProblems'>;
type Options = Pick<TeamRelayOptions, 'home' | 'membership' | 'log'>;

interface Duty {
  job: string;
  run: (link: TeamLink) => Promise<void>;
  everyMs?: number;
  last?: (link: TeamLink) => Promise<void>;
}

/** It answers no roll call, which is the other copy's to answer. `status` learns of it from the hub's record. */
export function refusedCopy(options: Options, holder: string | undefined): TeamPart {
  const { host: name, signingKeys } = options.membership;
  const place = placeOf(options.home.folder);
  async function tell({ session }: TeamLink, copy: { place: string } | undefined): Promise<void> {
    for (let tries = 0; session && tries < 3; tries++) {
      const { connection } = session;
      const { sequence, record } = await readHostRecord(connection, { name, signingKey: signingKeys.public });
      const writer = { name, sign: signerFor(signingKeys), after: sequence };
      if (!record || (await writeHostRecord(connection, { ...record, copy }, writer))) return;
    }
  }
  return sidelined(options, problemOfCopy(name, place, holder), {
    job: 'tell the hub of this copy',
    run: (link) => tell(link, { place }),
    everyMs: COPY_REPORTS_EVERY_MS,
    last: (link) => tell(link, undefined),
  });
}

/** Without a roster, nothing says which agents are still this host's. */
export function awaitingRoster(options: Options, onRoster: () => void): TeamPart {
  const { home, membership } = options;
  const problem = {
    code: 'roster_missing',
    subject: membership.team,
    text: `The saved roster of team ${membership.team} is missing or damaged, and its mail waits until the hub gives a new one`,
    fix: 'The relay fetches it by itself. If this lasts, "postrider doctor" shows where the way to the hub is cut',
  };
  return sidelined(options, problem, {
    job: 'save the roster',
    async run({ roster }) {
      if (!roster) return;
      await home.saveRoster(roster);
      onRoster();
    },
  });
}

function sidelined({ home, membership, log }: Options, problem: Problem, duty: Duty): TeamPart {
  log.error({}, `${problem.text}. ${problem.fix}`);
  const link = new TeamLink(teamAccessOf(membership), log);
  const saved = home.savedRoster(membership.team);
  if (saved) link.offerRoster(saved);
  const loop = new Loop({ job: duty.job, log, run: () => duty.run(link), everyMs: duty.everyMs });
  link.on('connect', loop.wake).start();
  const report = (): HostReport => ({
    ...{ version: FORMAT_VERSION, release: release(), at: isoAt(Date.now()), isConnected: false },
    ...{ agents: [], problems: [problem], failures: [] },
  });
  const reported = home
    .reportFile(membership.team)
    .write(report())
    .catch(() => undefined);
  return {
    report,
    serve: () => reported,
    showProblems: () => undefined,
    async stop() {
      const finished = loop
        .stop()
        .then(() => duty.last?.(link))
        .catch(() => undefined);
      await within(new Scope([], PATIENCE_MS), (patience) => Promise.race([finished, aborted(patience)]));
      await link.close();
      log.problems.close();
    },
  };
}
