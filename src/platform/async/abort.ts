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
    this.#detach = parents.map((parent) => onAbort(parent, () => this.#controller.abort(parent?.reason)));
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
