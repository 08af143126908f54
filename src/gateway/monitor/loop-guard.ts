import { setImmediate } from 'node:timers/promises';
import { Mutex } from 'async-mutex';
import type { Session, TeamLink } from '../../broker/connection/team-link.js';
import { NO_THREADS } from '../../broker/mail/thread-store.js';
import { mayHoldReply, type ObservedRecord } from '../../broker/mail/traffic.js';
import { PostriderError } from '../../core/errors.js';
import { MIB } from '../../core/mail/limits.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { LoopDetector, type LoopRule } from '../../core/monitoring/loop-detector.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { isPaused, problemOfLoop, type ThreadRecord } from '../../core/monitoring/thread-records.js';
import { quoted } from '../../core/text/text.js';
import { aborted, Scope, within } from '../../platform/async/abort.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';

/** Replies are counted in batches, so as not to slow the mail down. */
const COUNT_AFTER_MS = 250;
/** Replies beyond this go uncounted, rather than fill the memory. */
const MAX_UNCOUNTED_BYTES = 32 * MIB;
const LAST_COUNT_MS = 1000;

/** A hub that publishes no rule is too old to store a pause. */
function ruleOf(session: Session): LoopRule {
  const { loopReplies = 0, loopWindowMs = 0 } = session.roster().record.limits;
  return { replies: loopReplies, windowMs: loopWindowMs };
}

/**
 * Pauses a team's threads that look like loops. Every gateway sees all mail and counts it, so a pause needs no
 * particular one. Each answer comes after counting what has been seen so far, and reading what is stored.
 */
export class LoopGuard implements Service {
  readonly #link: TeamLink;
  readonly #loop: Loop;
  readonly #detector = new LoopDetector();
  readonly #mutex = new Mutex();
  readonly #uncounted: ObservedRecord[] = [];
  #uncountedBytes = 0;
  #stored = NO_THREADS;
  #timer: NodeJS.Timeout | undefined;

  constructor(link: TeamLink, log: Logger) {
    this.#link = link;
    this.#loop = new Loop({ job: 'look for loops', log, run: () => this.#countInBackground() });
  }

  start(): void {
    this.#link.on('connect', this.#loop.wake);
  }

  /** Counts what is left, since a reply that is missing from a paused thread would split it after the restart. */
  async stop(): Promise<void> {
    clearTimeout(this.#timer);
    const counted = this.#uncounted.length > 0 ? this.#loop.runNow() : Promise.resolve();
    const stopped = counted.then(() => this.#loop.stop());
    await within(new Scope([], LAST_COUNT_MS), (timeout) => Promise.race([stopped, aborted(timeout)]));
    // A run that waits for a stalled store ends with the link, which is stopped next.
    void this.#loop.stop();
  }

  observe(observed: ObservedRecord): void {
    if (!mayHoldReply(observed) || this.#uncountedBytes > MAX_UNCOUNTED_BYTES) return;
    this.#uncounted.push(observed);
    this.#uncountedBytes += observed.record.data.length;
    if (this.#uncountedBytes > MAX_UNCOUNTED_BYTES / 4) this.#loop.wake();
    else this.#timer ??= setTimeout(this.#loop.wake, COUNT_AFTER_MS).unref();
  }

  async problems(session: Session): Promise<Problem[]> {
    // A store that refuses writes must not hide the rest of `status`. The background run reports it.
    await this.#catchUp(session).catch(this.#loop.wake);
    return this.#detector.records.filter(isPaused).map(problemOfLoop);
  }

  /** `replyTo` is the caller's word, so it is only looked up, and never counted. */
  async pausedAmong(session: Session, messages: { id: string; replyTo: string }[]): Promise<string[]> {
    await this.#catchUp(session);
    const isInPausedThread = (id: string): boolean => this.#detector.recordsOf(id).some(isPaused);
    return messages.flatMap(({ id, replyTo }) => ([id, replyTo].some(isInPausedThread) ? id : []));
  }

  async resume(session: Session, id: string, resumeKey: string): Promise<ThreadRecord> {
    await this.#catchUp(session);
    return this.#mutex.runExclusive(async () => {
      await this.#update(session, () => {
        const own = this.#detector.recordsOf(id);
        if (!own.some(isPaused) || own.some((one) => one.resumeKey === resumeKey)) return undefined;
        return this.#detector.records.map((one) => (own.includes(one) ? { ...one, resumeKey } : one));
      });
      const resumed = this.#detector.recordsOf(id).find((one) => one.resumeKey === resumeKey);
      if (resumed) return resumed;
      throw this.#detector.knows(id)
        ? new PostriderError('wrong_state', `The thread of message ${id} is not paused`)
        : new PostriderError(
            'not_found',
            `There is no paused thread ${quoted(id)}, nor one with such a message`,
          );
    });
  }

  async #countInBackground(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const { session } = this.#link;
    await (session &&
      this.#catchUp(session).catch((error: unknown) => {
        if (!session.signal.aborted) throw error;
      }));
  }

  #catchUp(session: Session): Promise<void> {
    return this.#mutex.runExclusive(async () => {
      // Mail that the server has sent comes before its answer to this, so afterwards that mail is in the list.
      await this.#load(session);
      for (const observed of [...this.#uncounted]) {
        await this.#count(session, observed);
        this.#uncounted.shift();
        this.#uncountedBytes -= observed.record.data.length;
        // Checking signatures takes a while, and calls must not wait for a whole batch.
        await setImmediate();
      }
      await this.#update(session, () => this.#detector.recordsToStore());
      this.#detector.markStored();
    });
  }

  async #count(session: Session, observed: ObservedRecord): Promise<void> {
    for (const { messageId: id, replyTo, from, to } of await session.traffic.eventsIn(observed))
      if (id && replyTo && from && to)
        this.#detector.add({ id, replyTo, from, to, atMs: observed.observedAtMs }, ruleOf(session));
  }

  /** A compare-and-set. `change` is asked again if another gateway wrote first, and gives undefined for no change. */
  async #update(session: Session, change: () => ThreadRecord[] | undefined): Promise<void> {
    for (let threads = change(); threads; threads = change()) {
      const isStored = await session.threads.replace(this.#stored, threads);
      await this.#load(session);
      if (isStored) return;
    }
  }

  async #load(session: Session): Promise<void> {
    const stored = await session.threads.read(this.#stored);
    if (stored !== this.#stored) this.#detector.load(stored.threads);
    this.#stored = stored;
  }
}
