import { type Failure, failureText } from '../../core/mail/failure-notice.js';
import type { MountContext } from '../port/mount-context.js';
import { ExpiringTable } from './expiring-table.js';

/** For a tool with no place for failed mail. The sender gets a notice, once for each failure, even across restarts. */
export class FailureNotices {
  readonly #context: MountContext;
  /** By message id: how many of its failures its sender has been told of. */
  readonly #told: ExpiringTable<number>;

  constructor(context: MountContext, table: string) {
    this.#context = context;
    this.#told = new ExpiringTable(context, table);
  }

  /** `failures` are all of the message's so far, and `start` is how its text began. */
  report({ id, from, start }: { id: string; from: string; start: string }, failures: Failure[]): void {
    if (failures.length <= (this.#told.get(id) ?? 0)) return;
    this.#told.put(id, failures.length);
    this.#context.notify(from, failureText(failures, start));
  }

  prune(): Promise<void> {
    return this.#told.prune();
  }
}
