import { keepCheckpoint } from '../../broker/server/checkpoints.js';
import { isoAt, SECOND } from '../../core/text/duration.js';
import { type HostReport, MOST_LISTED } from '../../core/monitoring/host-report.js';
import { type Logger, onWarnings } from '../../core/monitoring/logger.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import type { HostHome } from '../../config/host-home.js';
import { release } from '../../config/environment.js';
import { Loop } from '../../platform/async/loop.js';
import type { HostContext, MountRef } from '../host-context.js';
import type { Inbound } from '../inbound/inbound.js';
import type { Mounts } from '../mounts/mounts.js';
import type { Outbound } from '../outbound/outbound.js';
import { Questions } from './questions.js';

/** A log that also keeps its latest warnings about files. */
export function keepingFailures(log: Logger, failures: HostReport['failures'], host: string): Logger {
  return onWarnings(log, ({ file, cause }, message) => {
    if (typeof file !== 'string') return;
    const reason = typeof cause === 'string' ? `${message}: ${cause}` : message;
    const failure = { at: isoAt(Date.now()), type: 'file', subject: `${host}:${file}`, reason } as const;
    if (failures.push(failure) > MOST_LISTED) failures.shift();
  });
}

export interface ReporterOptions {
  home: HostHome;
  mounts: Mounts;
  inbound: Inbound;
  outbound: Outbound;
  agents: () => ReadonlyMap<string, MountRef>;
  failures: HostReport['failures'];
}

/** Says how this host is: to a gateway that asks and, for when none can, in its own home. */
export class HostReporter {
  readonly #context: HostContext;
  readonly #options: ReporterOptions;
  readonly #release = release();
  readonly #saver: Loop;
  readonly #questions: Questions;
  #saved = '';

  constructor(context: HostContext, options: ReporterOptions) {
    this.#context = context;
    this.#options = options;
    const { link, log, journal, team } = context;
    this.#questions = new Questions(context);
    options.outbound.on('accepted', this.#questions.onAccepted);
    options.inbound.on('delivering', this.#questions.onDelivering);
    link.on('connect', (session) => {
      keepCheckpoint(session, journal.table(team, 'marks'));
      session.rollCall.answerAbout('ids', async (ownId) => ({ ids: await options.mounts.teamIdsOf(ownId) }));
    });
    this.#saver = new Loop({ job: "save this host's report", log, run: () => this.#save() });
    link.on('connect', this.#saver.wake).on('away', this.#saver.wake);
  }

  readonly report = (): HostReport => {
    const { mounts, inbound, outbound, agents, failures } = this.#options;
    const { host, link, log } = this.#context;
    const unsent = outbound.unsent();
    const problems = [
      ...mounts.problems(),
      ...inbound.problems(),
      ...outbound.problems(),
      ...log.problems.ofTeam(),
    ];
    return {
      ...{
        version: FORMAT_VERSION,
        release: this.#release,
        at: isoAt(Date.now()),
        isConnected: link.session !== undefined,
      },
      agents: [...agents().keys()].map((name) => {
        return {
          name,
          isBusy: false,
          ...inbound.inboxOf(name)?.progress.backlog(),
          unsent: unsent.get(name),
        };
      }),
      problems: problems
        .slice(0, MOST_LISTED)
        .map((problem) => ({ ...problem, text: `${problem.text} (host ${host})` })),
      questions: this.#questions.open(),
      failures,
    };
  };

  async stop(): Promise<void> {
    await this.#saver.stop();
    this.#context.log.problems.close();
  }

  /** Also now and then with a connection, since the gateway may be away while the store is not. */
  async #save(): Promise<number> {
    const report = this.report();
    const text = JSON.stringify({ ...report, at: undefined });
    if (text !== this.#saved) await this.#options.home.reportFile(this.#context.team).write(report);
    this.#saved = text;
    return report.isConnected ? 10 * SECOND : SECOND;
  }
}
