import type { Stats } from 'node:fs';
import { hasCode, messageOf, PostriderError } from '../../core/errors.js';
import { isSameVersion, readRegularFile, statOf } from '../../platform/fs/confined-files.js';
import { decodeText } from '../../platform/fs/decode-text.js';
import { FileProblems, unreadable } from '../kit/file-problems.js';
import { onePerName } from '../kit/one-per-name.js';
import { DeliveryFile } from './files/delivery-file.js';
import { LogWriter } from './files/log-writer.js';
import { logNamed, RunFolder } from './files/run-folder.js';
import type { Dialect } from './line-format.js';
import type { Records, RunRecord } from './records.js';
import { MANIFEST, type RunState, type StateFiles, stateIn, TASKS, type CrewTask } from './run-state.js';

export interface BadInput {
  file: string;
  line?: number;
  cause: string;
  /** Tells it from others of the same cause. Default: the file's path. */
  text?: string;
  /** Who is to get a notice. */
  agent?: string;
}

/** What a run needs of its mount. */
interface RunContext {
  readonly root: string;
  readonly records: Records;
  readonly holdsLeader: boolean;
  reportBadInput(run: Run, input: BadInput): void;
}

/** One run, as this mount has it. */
export class Run {
  readonly id: string;
  readonly folder: RunFolder;
  readonly deliveries: DeliveryFile;
  /** Its files that the latest scan could not read. */
  readonly problems = new FileProblems();
  /** By the log's name. */
  readonly writer = onePerName((name) => {
    const log = logNamed(name);
    return new LogWriter(this.folder.pathOf(log), { isLocked: log.holds === 'mail' });
  });
  readonly #crew: RunContext;
  #versions: (Stats | undefined)[] | undefined;
  #whyNoState: string | undefined;
  #own: { files: StateFiles; state: RunState } = { files: {}, state: stateIn({}) };

  constructor(crew: RunContext, id: string) {
    this.#crew = crew;
    this.id = id;
    this.folder = new RunFolder(crew.root, id);
    this.deliveries = new DeliveryFile(this.folder.path('mailbox', 'delivery.json'));
  }

  get record(): RunRecord | undefined {
    return this.#crew.records.runs.get(this.id);
  }

  note(changes: RunRecord): void {
    const record = this.record;
    const changed = { ...record, ...changes };
    if (JSON.stringify(changed) !== JSON.stringify(record)) this.#crew.records.runs.put(this.id, changed);
  }

  get isMirrored(): boolean {
    return !this.#crew.holdsLeader && this.record?.mirror !== undefined;
  }

  get state(): RunState {
    return (this.isMirrored ? this.record?.mirror?.state : undefined) ?? this.own.state;
  }

  /** This host's manifest and tasks, as they last were when both could be read. */
  get own(): { files: StateFiles; state: RunState } {
    const versions = [MANIFEST, TASKS].map((name) => statOf(this.folder.path(name)));
    const isSame = (old: Stats | undefined, index: number): boolean =>
      old === versions[index] || isSameVersion(old, versions[index]);
    if (this.#versions?.every(isSame)) return this.#own;
    this.#whyNoState = undefined;
    try {
      const [manifest, tasks] = [MANIFEST, TASKS].map(
        (name, index) => versions[index] && decodeText(readRegularFile(this.folder.path(name)), name),
      );
      this.#own = { files: { manifest, tasks }, state: stateIn({ manifest, tasks }) };
    } catch (error) {
      if (!(error instanceof PostriderError) && !hasCode(error, 'ENOENT', 'ELOOP', 'EACCES')) throw error;
      this.#whyNoState = messageOf(error);
    }
    this.#versions = versions;
    return this.#own;
  }

  noteUnreadable(file: string, cause: string): void {
    if (this.problems.note(unreadable(file, 'Cannot read a file of a run', cause)))
      this.#crew.reportBadInput(this, { file, cause });
  }

  /** Call it after each reading of the run's logs. */
  endScan(): void {
    if (this.#whyNoState) this.noteUnreadable(this.folder.stateRoot, this.#whyNoState);
    this.problems.endScan();
  }

  task(id: string | undefined): CrewTask | undefined {
    return this.state.tasks?.find((task) => task.id === id);
  }

  /** The real tool skips described lines, so no sign of that dialect outweighs one of the tool's. */
  noteDialect(dialect: Dialect | undefined): void {
    if (dialect && this.record?.dialect !== 'real') this.note({ dialect });
  }

  /** That of its lines, or of whatever else shows one. */
  get dialect(): Dialect | undefined {
    const has = (name: string): boolean => statOf(this.folder.path('mailbox', name)) !== undefined;
    if (has('delivery.json')) return 'real';
    if (this.record?.dialect) return this.record.dialect;
    const waitsAsDescribed = this.state.tasks?.some(({ wait }) => wait && wait.questionId === undefined);
    return waitsAsDescribed === true || ['steering.jsonl', 'inbox.jsonl', 'outbox.jsonl'].some(has)
      ? 'described'
      : undefined;
  }
}
