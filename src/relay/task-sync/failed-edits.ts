import { adviceOn } from '../../core/monitoring/advice.js';
import { isoAt } from '../../core/text/duration.js';
import { messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { counted, quoted } from '../../core/text/text.js';
import type { SyncEntry } from './entries.js';

const RETRY_MS = 2000;

interface Failure {
  error: unknown;
  since: string;
  retryAt: number;
}

/** The edits that the hub has answered with an error. They are retried, and the others do not wait for them. */
export class FailedEdits {
  readonly #log: Logger;
  readonly #failures = new Map<SyncEntry, Failure>();

  constructor(log: Logger) {
    this.#log = log;
  }

  has(entry: SyncEntry): boolean {
    return this.#failures.has(entry);
  }

  isBackingOff(entry: SyncEntry): boolean {
    return performance.now() < (this.#failures.get(entry)?.retryAt ?? 0);
  }

  add(entry: SyncEntry, error: unknown): void {
    if (this.#failures.size === 0)
      this.#log.warn({ task: entry.file, cause: messageOf(error) }, 'The board does not take a task file');
    const since = this.#failures.get(entry)?.since ?? isoAt(Date.now());
    this.#failures.set(entry, { error, since, retryAt: performance.now() + RETRY_MS });
  }

  delete(entry: SyncEntry): void {
    this.#failures.delete(entry);
  }

  /** Forgets all but these entries, and reports those that remain as one problem. */
  keepOnly(unsent: SyncEntry[]): void {
    const kept = new Set(unsent);
    for (const entry of this.#failures.keys()) if (!kept.has(entry)) this.#failures.delete(entry);
    const [first] = this.#failures;
    if (!first) {
      this.#log.problems.delete(this);
      return;
    }
    const [{ file, madeAs, task, local }, { error, since }] = first;
    const subject = String(file ?? task?.id ?? madeAs);
    const more = this.#failures.size > 1 ? ` and of ${counted(this.#failures.size - 1, 'other task')}` : '';
    const text = `The board does not take the file of task ${subject} (${quoted(local.subject)})${more}: ${messageOf(error)}`;
    this.#log.problems.set(this, { code: 'task_unshared', subject, text, fix: adviceOn(error), since });
  }
}
