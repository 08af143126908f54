import { onAbort } from './abort.js';

/** Lets callers wait for something that others change. */
export class Condition {
  readonly #waiters = new Set<() => void>();

  readonly notify = (): void => {
    for (const check of [...this.#waiters]) check();
  };

  /** Resolves with the first value that `find` gives, or with undefined once the signal is aborted. */
  async until<T>(find: () => T | undefined | false, signal?: AbortSignal): Promise<T | undefined> {
    const found = find();
    if (found) return found;
    let detach: (() => void) | undefined;
    return new Promise<T | undefined>((resolve) => {
      const finish = (value?: T): void => {
        this.#waiters.delete(check);
        resolve(value);
      };
      const check = (): void => {
        const value = find();
        if (value) finish(value);
      };
      this.#waiters.add(check);
      detach = onAbort(signal, finish);
    }).finally(() => detach?.());
  }
}
