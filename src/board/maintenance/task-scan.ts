import { messageOf, PostriderError } from '../../core/errors.js';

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
