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

/** A copy on its way into an inbox. Its source keeps it until its receipt, so nothing here needs to be durable. */
export interface Incoming extends CopyRef, Ordered {
  source: 'hub' | 'local';
  /** Roughly its size once loaded. */
  bytes: number;
  /** Roughly the memory that it has held since it was offered. */
  readonly memory: number;
  /** Undefined while the content is not at hand. */
  content(): Mail | { refusal: string } | undefined;
  fetch(): Promise<void>;
  /** Lets go of the content. */
  unload(): void;
  /** For attachments that are on this host. Others come from the hub. */
  read?(attachment: AttachmentRef): Chunks;
}

interface SenderQueue {
  ready: Map<string, Incoming>;
  failures: number;
  retryAt: number;
  hindrance?: BlockedReason;
}

/** One agent's undelivered mail, in order for each sender. Mail that must wait holds back only its own sender's. */
export class WaitingMail {
  readonly #order: ArrivalOrder<Incoming>;
  readonly #queues = new Map<string, SenderQueue>();
  readonly #readyIds = new Set<string>();
  #memory = 0;

  constructor(isSettled: (id: string) => boolean) {
    this.#order = new ArrivalOrder((id) => this.#readyIds.has(id) || isSettled(id));
  }

  get hasRoom(): boolean {
    return this.#memory < MEMORY_BYTES;
  }

  /** What waits behind a download may stay in memory only so far that it does not hold up the reader. */
  get #isHalfFull(): boolean {
    return this.#memory >= MEMORY_BYTES / 2;
  }

  has(id: string): boolean {
    return this.#readyIds.has(id) || this.#order.holds(id);
  }

  add(copy: Incoming): void {
    const ready = this.#order.admit(copy);
    if (ready[0] !== copy) copy.unload();
    this.#enqueue(ready);
  }

  /** Lets through what waited for a copy that was settled without passing here. */
  release(id: string): void {
    this.#enqueue(this.#order.release(id));
  }

  /** The copies stay here until they are removed. Senders take turns. */
  nextBatch(): Incoming[] {
    const now = performance.now();
    const batch: Incoming[] = [];
    let bytes = 0;
    for (const [from, queue] of [...this.#queues]) {
      if (queue.retryAt > now) continue;
      this.#queues.delete(from);
      this.#queues.set(from, queue);
      for (const copy of queue.ready.values()) {
        bytes += copy.bytes;
        if (batch.push(copy) === GROUP_SIZE || bytes >= BATCH_BYTES) return batch;
      }
    }
    return batch;
  }

  remove(copy: Incoming): void {
    const queue = this.#queues.get(copy.from);
    if (!queue?.ready.delete(copy.id)) return;
    this.#readyIds.delete(copy.id);
    this.#memory -= copy.memory;
    queue.failures = 0;
    queue.hindrance = undefined;
    if (queue.ready.size === 0) this.#queues.delete(copy.from);
  }

  /** Passes over a sender's mail until `resume` or `holdBack`. */
  suspend(from: string): void {
    this.#setRetryAt(from, Infinity);
    if (this.#isHalfFull) this.#unloadAll(from);
  }

  resume(from: string): void {
    this.#setRetryAt(from, 0);
  }

  /** Rests a sender's mail, and lets go of it: a later try must see whether it has expired meanwhile. */
  holdBack(from: string, cause?: string): { wasFlowing: boolean } {
    const queue = this.#queues.get(from);
    if (!queue) return { wasFlowing: false };
    if (cause !== undefined)
      queue.hindrance = { from, cause, sinceMs: queue.hindrance?.sinceMs ?? Date.now() };
    queue.retryAt = performance.now() + backoffMs(++queue.failures, 100, 5000);
    this.#unloadAll(from);
    return { wasFlowing: queue.failures === 1 };
  }

  holdBackAll(): void {
    for (const [from, { retryAt }] of this.#queues) if (retryAt <= performance.now()) this.holdBack(from);
  }

  hindrances(): BlockedReason[] {
    return [...this.#queues.values()].flatMap(({ hindrance: blockedReason }) => blockedReason ?? []);
  }

  withdraw(source: Incoming['source']): void {
    this.#order.drop((copy) => copy.source === source);
    for (const { ready } of this.#queues.values()) {
      for (const copy of ready.values()) if (copy.source === source) this.remove(copy);
    }
  }

  nextDueInMs(): number | undefined {
    let dueAt = Infinity;
    for (const { retryAt } of this.#queues.values()) dueAt = Math.min(dueAt, retryAt);
    return dueAt === Infinity ? undefined : Math.max(0, Math.ceil(dueAt - performance.now()));
  }

  #unloadAll(from: string): void {
    for (const copy of this.#queues.get(from)?.ready.values() ?? []) {
      this.#memory -= copy.memory;
      copy.unload();
    }
  }

  #setRetryAt(from: string, at: number): void {
    const queue = this.#queues.get(from);
    if (queue) queue.retryAt = at;
  }

  #enqueue(copies: Incoming[]): void {
    for (const copy of copies) {
      if (this.#readyIds.has(copy.id)) continue;
      const queue = this.#queues.get(copy.from) ?? {
        ready: new Map<string, Incoming>(),
        failures: 0,
        retryAt: 0,
      };
      this.#queues.set(copy.from, queue);
      if (queue.failures > 0 || (queue.retryAt === Infinity && this.#isHalfFull)) copy.unload();
      queue.ready.set(copy.id, copy);
      this.#readyIds.add(copy.id);
      this.#memory += copy.memory;
    }
  }
}
