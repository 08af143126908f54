import { pause } from '../../platform/async/abort.js';

/** The pause after a lookup is this many times as long as it took, within these bounds. */
const PAUSE = { factor: 4, minMs: 10, maxMs: 250 };

interface Schedule {
  /** Ends with the pause after the latest lookup. */
  free: Promise<void>;
  /** A lookup that has not started yet. */
  next?: Promise<void>;
}

/**
 * Throttles lookups that an unauthenticated caller can cause. Those about one subject run one at a time, with
 * pauses, and callers share them. Each caller gets one that starts after it has asked, so it sees all that
 * was written before.
 */
export class SharedLookups {
  readonly #bySubject = new WeakMap<object, Schedule>();

  run(subject: object, lookUp: () => unknown): Promise<void> {
    const schedule = this.#bySubject.get(subject) ?? { free: Promise.resolve() };
    this.#bySubject.set(subject, schedule);
    return (schedule.next ??= schedule.free.then(async () => {
      const startedAt = performance.now();
      const lookup = Promise.resolve().then(lookUp);
      const coolDown = (): Promise<void> =>
        pause(Math.min(Math.max(PAUSE.factor * (performance.now() - startedAt), PAUSE.minMs), PAUSE.maxMs));
      [schedule.free, schedule.next] = [lookup.then(coolDown, coolDown), undefined];
      await lookup;
    }));
  }
}
