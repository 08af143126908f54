import type { Session } from '../../broker/connection/team-link.js';
import { messageOf, PostriderError } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Board } from '../board.js';

export const SCAN_EVERY_MS = 2000;

/** A job scans one view of the board again and again. Every gateway runs every job, so each must be safe to repeat. */
export interface JobContext {
  board: Board;
  session: Session;
  log: Logger;
}

export function failureOfTask(id: number, error: unknown): PostriderError {
  const code = error instanceof PostriderError ? error.code : 'internal';
  return new PostriderError(code, `Task ${id}: ${messageOf(error)}`, { cause: error });
}

/**
 * One scan of a maintenance job over many tasks. A task that fails keeps no other waiting, and fails the scan
 * only at its end.
 */
export class TaskScan {
  readonly #signal: AbortSignal;
  #failure: PostriderError | undefined;

  constructor(signal: AbortSignal) {
    this.#signal = signal;
  }

  async attempt(id: number, work: () => Promise<unknown>): Promise<void> {
    if (this.#signal.aborted) return;
    try {
      await work();
    } catch (error) {
      this.#failure ??= failureOfTask(id, error);
    }
  }

  finish(): void {
    if (this.#failure && !this.#signal.aborted) throw this.#failure;
  }
}
