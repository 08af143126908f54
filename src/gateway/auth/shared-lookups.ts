import { pause } from '../../platform/async/abort.js';

/** The pause after a lookup is this many times as long as it took, within these bounds. */
const PAUSE = { factor: 4, leastMs: 10, mostMs: 250 };

interface Turn {
  /** Ends with the pause after the latest lookup. */
  free: Promise<void>;
  /** A lookup that has not started yet. */
  next?: Promise<void>;
}

/**
 * For lookups that a stranger can cause. Those about one thing run one at a time, with pauses, and callers
 * share them. Each caller gets one that starts after it has asked, so it sees all that was written before.
 */
export class SharedLookups {
  readonly #mutex = new WeakMap<object, Turn>();

  run(about: object, lookUp: () => unknown): Promise<void> {
    const turn = this.#mutex.get(about) ?? { free: Promise.resolve() };
    this.#mutex.set(about, turn);
    return (turn.next ??= turn.free.then(async () => {
      const startedAt = performance.now();
      const lookup = Promise.resolve().then(lookUp);
      const rest = (): Promise<void> =>
        pause(
          Math.min(Math.max(PAUSE.factor * (performance.now() - startedAt), PAUSE.leastMs), PAUSE.mostMs),
        );
      [turn.free, turn.next] = [lookup.then(rest, rest), undefined];
      await lookup;
    }));
  }
}
