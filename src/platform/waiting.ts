import { setMaxListeners } from 'node:events';

/** Calls `listener` once the signal is aborted, which may be now. Returns the way to stop listening. */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  // The listener must not get the event: it may be a promise's `resolve`.
  const call = (): void => listener();
  // A backlog has any number of calls wait on one signal, which Node would report as a leak.
  if (signal) setMaxListeners(0, signal);
  if (signal?.aborted) call();
  else signal?.addEventListener('abort', call, { once: true });
  return () => signal?.removeEventListener('abort', call);
}

/** Without a reason, each abort would make an error of its own, and that costs more than the rest of a scope. */
const ENDED = new DOMException('This operation was aborted', 'AbortError');

/**
 * A signal that follows others and, if given, a time limit. Call `end` when done with it:
 * unlike `AbortSignal.any` on Node 20, it then leaves nothing attached to long-lived parents.
 */
export class Scope {
  readonly #controller = new AbortController();
  readonly #detach: (() => void)[];
  readonly #timer: NodeJS.Timeout | undefined;
  readonly signal: AbortSignal = this.#controller.signal;

  constructor(parents: (AbortSignal | undefined)[], limitMs = Infinity) {
    setMaxListeners(0, this.signal);
    this.#detach = parents.map((parent) =>
      onAbort(parent, () => {
        this.#controller.abort(parent?.reason);
      }),
    );
    // Timers overflow past 24 days, which is as good as no limit.
    if (limitMs < 2 ** 31) this.#timer = setTimeout(this.end, limitMs);
  }

  readonly end = (reason: unknown = ENDED): void => {
    clearTimeout(this.#timer);
    for (const detach of this.#detach) detach();
    this.#controller.abort(reason);
  };
}

export async function within<T>(scope: Scope, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  try {
    return await work(scope.signal);
  } finally {
    scope.end();
  }
}

export function aborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => onAbort(signal, resolve));
}

/** Ends early, and without an error, if the signal is aborted. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return within(new Scope([signal], ms), aborted);
}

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

/** Runs jobs one after another, in the order in which they were given. */
export class Turns {
  #last: Promise<unknown> = Promise.resolve();

  take<T>(job: () => Promise<T>): Promise<T> {
    const result = this.#last.then(job);
    this.#last = result.catch(() => undefined);
    return result;
  }
}

/** Like `Promise.all`, but it leaves nothing running behind a failure. */
export async function allFinished<T>(jobs: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(jobs);
  return Promise.all(jobs);
}

/**
 * The first attempt to succeed. Each starts once the one before has failed or had a head start, so an address
 * that never answers costs little. If all fail, it throws the first one's error.
 */
export function firstToSucceed<T>(
  attempts: (() => Promise<T>)[],
  { headStartMs, discard }: { headStartMs: number; discard: (late: T) => void },
): Promise<T> {
  return new Promise((resolve, reject) => {
    const errors: Error[] = [];
    let [started, failed, hasWinner] = [0, 0, false];
    let timer: NodeJS.Timeout | undefined;
    function startNext(): void {
      clearTimeout(timer);
      const [index, attempt] = [started, attempts[started++]];
      if (!attempt || hasWinner) return;
      if (started < attempts.length) timer = setTimeout(startNext, headStartMs);
      attempt().then(
        (result) => {
          clearTimeout(timer);
          if (hasWinner) discard(result);
          else resolve(result);
          hasWinner = true;
        },
        (error: unknown) => {
          errors[index] = error as Error;
          if (++failed === attempts.length) reject(errors[0] ?? (error as Error));
          else startNext();
        },
      );
    }
    startNext();
  });
}
