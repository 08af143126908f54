import { keepCheckpoint } from '../../broker/server/checkpoints.js';
import { isoAt, SECOND } from '../../core/text/duration.js';
import { type HostReport, MAX_LISTED } from '../../core/monitoring/host-report.js';
import { type Logger, onWarnings } from '../../core/monitoring/logger.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { release } from '../../config/environment.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { Mounts } from '../mounts/mounts.js';
import type { MailContext } from '../mounts/served-mount.js';
import { Questions } from './questions.js';

/** A log whose latest warnings about files are also kept in `failures`, for the report. */
export function recordingFailures(
  parent: Logger,
  host: string,
): { log: Logger; failures: HostReport['failures'] } {
  const failures: HostReport['failures'] = [];
  const log = onWarnings(parent, ({ file, cause }, message) => {
    if (typeof file !== 'string') return;
    const reason = typeof cause === 'string' ? `${message}: ${cause}` : message;
    const failure = { at: isoAt(Date.now()), type: 'file', subject: `${host}:${file}`, reason } as const;
    if (failures.push(failure) > MAX_LISTED) failures.shift();
  });
  return { log, failures };
}

type ReporterContext = MailContext & { mounts: Mounts; failures: HostReport['failures'] };

/** Reports this host's status to a gateway that asks. It also saves the report in the home, for when no gateway can ask. */
export class HostReporter implements Service {
  readonly #context: ReporterContext;
  readonly #release = release();
  readonly #saver: Loop;
  readonly #questions: Questions;
  #saved = '';

  constructor(context: ReporterContext) {
    this.#context = context;
    this.#questions = new Questions(context);
    this.#saver = new Loop({ job: "save this host's report", log: context.log, run: () => this.#save() });
  }

  start(): void {
    const { link, journal, team, inbound, outbound, mounts } = this.#context;
    outbound.on('accepted', this.#questions.onAccepted);
    inbound.on('delivering', this.#questions.onDelivering);
    link.on('connect', (session) => {
      keepCheckpoint(session, journal.table(team, 'marks'));
      session.presencePoll.answerAbout('ids', async (ownId) => ({ ids: await mounts.teamIdsOf(ownId) }));
    });
    link.on('connect', this.#saver.wake).on('away', this.#saver.wake);
  }

  readonly report = (): HostReport => {
    const { host, link, log, mounts, inbound, outbound, members, failures } = this.#context;
    const unsent = outbound.unsent();
    const problems = [
      ...mounts.problems(),
      ...inbound.problems(),
      ...outbound.problems(),
      ...log.problems.ofTeam(),
    ];
    return {
      version: FORMAT_VERSION,
      release: this.#release,
      at: isoAt(Date.now()),
      isConnected: link.session !== undefined,
      agents: [...members.local.keys()].map((name) => ({
        name,
        isBusy: false,
        ...inbound.inboxOf(name)?.progress.backlog(),
        unsent: unsent.get(name),
      })),
      problems: problems
        .slice(0, MAX_LISTED)
        .map((problem) => ({ ...problem, text: `${problem.text} (host ${host})` })),
      questions: this.#questions.open(),
      failures,
    };
  };

  async stop(): Promise<void> {
    await this.#saver.stop();
    this.#context.log.problems.close();
  }

  /** It runs while connected too, less often, since the gateway may be down while the store is up. */
  async #save(): Promise<number> {
    const report = this.report();
    const text = JSON.stringify({ ...report, at: undefined });
    if (text !== this.#saved) await this.#context.home.reportFile(this.#context.team).write(report);
    this.#saved = text;
    return report.isConnected ? 10 * SECOND : SECOND;
  }
}
