import { backoffMs } from '../../core/text/duration.js';
import { adviceOn } from '../../core/monitoring/advice.js';
import { codeOf, messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';

interface LoopClock {
  now(): number;
  /** Returns the way to cancel the call. */
  after(ms: number, call: () => void): () => void;
}

const SYSTEM_CLOCK: LoopClock = {
  now: () => Date.now(),
  after(ms, call) {
    const timer = setTimeout(call, ms);
    return () => clearTimeout(timer);
  },
};

interface LoopOptions {
  /** Completes "Cannot ..." in the log. */
  job: string;
  log: Logger;
  /** May return the most milliseconds that should pass before the next run. */
  run: () => Promise<number | undefined> | Promise<void>;
  /** Also run this long after each run, without being woken. */
  everyMs?: number;
  clock?: LoopClock;
}

/** Runs a job when woken, never twice at once. Wakes during a run make one more run. A failed run is retried. */
export class Loop {
  readonly #options: LoopOptions;
  readonly #clock: LoopClock;
  #running: Promise<void> | undefined;
  #cancelTimer: (() => void) | undefined;
  #woken = false;
  #stopped = false;
  #failures = 0;
  #lastError = '';

  constructor(options: LoopOptions) {
    this.#options = options;
    this.#clock = options.clock ?? SYSTEM_CLOCK;
  }

  readonly wake = (): void => {
    if (this.#stopped) return;
    this.#woken = true;
    this.#running ??= this.#runWhileWoken();
  };

  /** Resolves once a run that starts after this call has ended, and no further one is due at once. */
  async runNow(): Promise<void> {
    this.wake();
    await this.#running;
  }

  /** Lets a run in progress finish. */
  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelTimer?.();
    await this.#running;
    this.#options.log.problems.delete(this);
  }

  async #runWhileWoken(): Promise<void> {
    this.#cancelTimer?.();
    let pauseMs: number | undefined;
    do {
      // Everything that this turn of the event loop brings goes into one run.
      await new Promise(setImmediate);
      if (this.#stopped) return;
      this.#woken = false;
      pauseMs = await this.#runOnce();
    } while (this.#isDue(pauseMs));
    this.#running = undefined;
    const nextMs = Math.min(pauseMs ?? Infinity, this.#options.everyMs ?? Infinity);
    if (nextMs < Infinity) this.#wakeIn(nextMs);
  }

  #wakeIn(ms: number): void {
    if (!this.#stopped) this.#cancelTimer = this.#clock.after(ms, this.wake);
  }

  #isDue(pauseMs: number | undefined): boolean {
    return this.#woken || pauseMs === 0;
  }

  async #runOnce(): Promise<number | undefined> {
    const { job, log, run } = this.#options;
    try {
      const pauseMs = await run();
      if (this.#lastError) {
        log.info({}, `Can ${job} again`);
        log.problems.delete(this);
      }
      this.#failures = 0;
      this.#lastError = '';
      return pauseMs ?? undefined;
    } catch (error) {
      // Errors of one code differ only in details such as a file's name.
      const code = codeOf(error);
      const errorKey = code ?? messageOf(error);
      if (errorKey !== this.#lastError && !this.#stopped) {
        log.warn({ cause: messageOf(error) }, `Cannot ${job}; will keep trying`);
      }
      this.#lastError = errorKey;
      const since = log.problems.get(this)?.since ?? new Date(this.#clock.now()).toISOString();
      // Every team sees a shared log's problems, and the error may name one of them.
      const cause =
        log.problems.team === undefined
          ? `its log has the cause${code ? ` (${code})` : ''}`
          : messageOf(error);
      const text = `Cannot ${job}: ${cause}`;
      log.problems.set(this, { code: 'job_failing', subject: job, text, fix: adviceOn(error), since });
      return backoffMs(++this.#failures, 100, 2000);
    }
  }
}
