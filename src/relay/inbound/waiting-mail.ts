import { ArrivalOrder, type Ordered } from '../../core/mail/arrival-order.js';
import type { AttachmentRef } from '../../core/mail/attachment.js';
import { backoffMs } from '../../core/text/duration.js';
import { MIB } from '../../core/mail/limits.js';
import type { BlockedReason } from '../../core/monitoring/problems.js';
import { GROUP_SIZE } from '../../core/mail/message-id.js';
import type { Mail } from '../../core/mail/message.js';
import type { CopyRef } from '../../core/mail/receipt.js';
import type { Chunks } from '../../platform/fs/streamed-files.js';

const BATCH_BYTES = 4 * MIB;
const MEMORY_BYTES = 4 * MIB;
/** A fetch that takes longer is a download, and the agent need not stay awake for it. */
const BRIEF_FETCH_MS = 10_000;

/** A copy on its way into an inbox. Its source keeps it until its receipt, so nothing here needs to be durable. */
export interface IncomingCopy extends CopyRef, Ordered {
  source: 'hub' | 'local';
  /** Roughly its size once loaded. */
  bytes: number;
  /** Roughly the memory that it has held since it was offered. */
  readonly memory: number;
  /** Undefined while the content is not in memory. */
  content(): Mail | { refusal: string } | undefined;
  fetch(): Promise<unknown>;
  /** Releases the content. */
  unload(): void;
  /** For attachments that are on this host. Others come from the hub. */
  read?(attachment: AttachmentRef): Chunks;
}

/** Whether a sender's mail may go into the next batch. Times are by the monotonic clock. */
type SenderState =
  | { name: 'ready' }
  | { name: 'fetching'; since: number }
  /** It counts as ready again from `until`. */
  | { name: 'backing off'; until: number };

/** A failure without a cause is not the sender's own, so it is not shown as the reason why that mail waits. */
type SenderEvent = { name: 'fetch started' } | { name: 'fetch ended' } | { name: 'failed'; cause?: string };

interface SenderQueue {
  /** In order. Copies whose predecessor has not come are not here yet. */
  copies: Map<string, IncomingCopy>;
  state: SenderState;
  /** Since the last copy that left this queue. */
  failures: number;
  blockedReason?: BlockedReason;
}

/** Undefined while it waits for a fetch, not for a time. */
function dueInMs(state: SenderState, now: number): number | undefined {
  if (state.name === 'fetching') return undefined;
  return state.name === 'ready' ? 0 : Math.max(0, Math.ceil(state.until - now));
}

/** One agent's undelivered mail, in order for each sender. Mail that must wait holds back only its own sender's. */
export class WaitingMail {
  readonly #order: ArrivalOrder<IncomingCopy>;
  readonly #now: () => number;
  readonly #queues = new Map<string, SenderQueue>();
  readonly #queuedIds = new Set<string>();
  #memory = 0;

  constructor(isSettled: (id: string) => boolean, now = () => performance.now()) {
    this.#order = new ArrivalOrder((id) => this.#queuedIds.has(id) || isSettled(id));
    this.#now = now;
  }

  /** Whether mail is about to be delivered. Mail that backs off, or waits for a long download, does not count. */
  get isFlowing(): boolean {
    const now = this.#now();
    return [...this.#queues.values()].some(({ state }) =>
      state.name === 'fetching' ? now - state.since < BRIEF_FETCH_MS : dueInMs(state, now) === 0,
    );
  }

  get hasRoom(): boolean {
    return this.#memory < MEMORY_BYTES;
  }

  /** Mail behind a download may use only half of the memory, so that it does not hold up the reader. */
  get #isHalfFull(): boolean {
    return this.#memory >= MEMORY_BYTES / 2;
  }

  has(id: string): boolean {
    return this.#queuedIds.has(id) || this.#order.holds(id);
  }

  add(copy: IncomingCopy): void {
    const ready = this.#order.admit(copy);
    if (ready[0] !== copy) copy.unload();
    this.#enqueue(ready);
  }

  /** Lets through what waited for a copy that was settled without passing here. */
  release(id: string): void {
    this.#enqueue(this.#order.release(id));
  }

  /** The copies stay here until they are removed. Senders take turns. */
  nextBatch(): IncomingCopy[] {
    const now = this.#now();
    const batch: IncomingCopy[] = [];
    let bytes = 0;
    for (const [from, queue] of [...this.#queues]) {
      if (dueInMs(queue.state, now) !== 0) continue;
      this.#queues.delete(from);
      this.#queues.set(from, queue);
      for (const copy of queue.copies.values()) {
        bytes += copy.bytes;
        if (batch.push(copy) === GROUP_SIZE || bytes >= BATCH_BYTES) return batch;
      }
    }
    return batch;
  }

  remove(copy: IncomingCopy): void {
    const queue = this.#queues.get(copy.from);
    if (!queue?.copies.delete(copy.id)) return;
    this.#queuedIds.delete(copy.id);
    this.#memory -= copy.memory;
    queue.failures = 0;
    queue.blockedReason = undefined;
    if (queue.copies.size === 0) this.#queues.delete(copy.from);
  }

  /** The only place where a sender's state changes. Returns how often in a row its mail has failed. */
  transition(from: string, event: SenderEvent): number {
    const queue = this.#queues.get(from);
    if (!queue) return 0;
    switch (event.name) {
      case 'fetch started':
        queue.state = { name: 'fetching', since: this.#now() };
        if (this.#isHalfFull) this.#unload(queue);
        break;
      case 'fetch ended':
        queue.state = { name: 'ready' };
        break;
      case 'failed':
        queue.state = { name: 'backing off', until: this.#now() + backoffMs(++queue.failures, 100, 5000) };
        if (event.cause !== undefined)
          queue.blockedReason = {
            from,
            cause: event.cause,
            sinceMs: queue.blockedReason?.sinceMs ?? Date.now(),
          };
        // The next try fetches the mail again, and so sees whether it has expired meanwhile.
        this.#unload(queue);
    }
    return queue.failures;
  }

  /** For a failure of the whole inbox. */
  failAllDue(): void {
    for (const [from, { state }] of this.#queues)
      if (dueInMs(state, this.#now()) === 0) this.transition(from, { name: 'failed' });
  }

  blockedReasons(): BlockedReason[] {
    return [...this.#queues.values()].flatMap(({ blockedReason }) => blockedReason ?? []);
  }

  withdraw(source: IncomingCopy['source']): void {
    this.#order.drop((copy) => copy.source === source);
    for (const { copies } of this.#queues.values()) {
      for (const copy of copies.values()) if (copy.source === source) this.remove(copy);
    }
  }

  /** Undefined if no mail waits for a time. */
  nextDueInMs(): number | undefined {
    const now = this.#now();
    const delays = [...this.#queues.values()].flatMap(({ state }) => dueInMs(state, now) ?? []);
    return delays.length > 0 ? Math.min(...delays) : undefined;
  }

  #unload({ copies }: SenderQueue): void {
    for (const copy of copies.values()) {
      this.#memory -= copy.memory;
      copy.unload();
    }
  }

  #enqueue(copies: IncomingCopy[]): void {
    for (const copy of copies) {
      if (this.#queuedIds.has(copy.id)) continue;
      const queue: SenderQueue = this.#queues.get(copy.from) ?? {
        copies: new Map(),
        state: { name: 'ready' },
        failures: 0,
      };
      this.#queues.set(copy.from, queue);
      if (queue.failures > 0 || (queue.state.name === 'fetching' && this.#isHalfFull)) copy.unload();
      queue.copies.set(copy.id, copy);
      this.#queuedIds.add(copy.id);
      this.#memory += copy.memory;
    }
  }
}
