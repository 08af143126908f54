import { adviceOn } from '../../core/monitoring/advice.js';
import { isoAt } from '../../core/text/duration.js';
import { messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { counted, quoted } from '../../core/text/text.js';
import type { SyncEntry } from './entries.js';

const RETRY_MS = 2000;

interface Hold {
  error: unknown;
  since: string;
  retryAt: number;
}

/** The edits that the hub has answered with an error. They are tried again, and hold up no others meanwhile. */
export class HeldEdits {
  readonly #log: Logger;
  readonly #holds = new Map<SyncEntry, Hold>();

  constructor(log: Logger) {
    this.#log = log;
  }

  has(entry: SyncEntry): boolean {
    return this.#holds.has(entry);
  }

  isResting(entry: SyncEntry): boolean {
    return performance.now() < (this.#holds.get(entry)?.retryAt ?? 0);
  }

  hold(entry: SyncEntry, error: unknown): void {
    if (this.#holds.size === 0)
      this.#log.warn({ task: entry.file, cause: messageOf(error) }, 'The board does not take a task file');
    const since = this.#holds.get(entry)?.since ?? isoAt(Date.now());
    this.#holds.set(entry, { error, since, retryAt: performance.now() + RETRY_MS });
  }

  release(entry: SyncEntry): void {
    this.#holds.delete(entry);
  }

  /** Forgets all but these, and makes one problem of what is left. */
  keepOnly(unsent: SyncEntry[]): void {
    const kept = new Set(unsent);
    for (const entry of this.#holds.keys()) if (!kept.has(entry)) this.#holds.delete(entry);
    const [first] = this.#holds;
    if (!first) {
      this.#log.problems.delete(this);
      return;
    }
    const [{ file, madeAs, task, local }, { error, since }] = first;
    const subject = String(file ?? task?.id ?? madeAs);
    const more = this.#holds.size > 1 ? ` and of ${counted(this.#holds.size - 1, 'other task')}` : '';
    const text = `The board does not take the file of task ${subject} (${quoted(local.subject)})${more}: ${messageOf(error)}`;
    this.#log.problems.set(this, { code: 'task_unshared', subject, text, fix: adviceOn(error), since });
  }
}
