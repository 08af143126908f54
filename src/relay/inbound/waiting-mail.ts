import { ArrivalOrder, type Ordered } from '../../core/arrival-order.js';
import { backoffMs } from '../../core/duration.js';
import { MIB } from '../../core/limits.js';
import { GROUP_SIZE } from '../../core/message-id.js';
import type { Message } from '../../core/message.js';
import type { CopyRef } from '../../core/receipt.js';

const BATCH_BYTES = 4 * MIB;
const MEMORY_BYTES = 4 * MIB;

/** A copy on its way into an inbox. Its source keeps it until its receipt, so nothing here needs to be durable. */
export interface Incoming extends CopyRef, Ordered {
  source: 'hub' | 'local';
  /** Roughly its size once loaded. */
  bytes: number;
  /** Roughly the memory that it holds now. */
  readonly memory: number;
  /** Lets go of the content. `load` will fetch it again. */
  unload(): void;
  load(): Promise<Message | { refusal: string }>;
}

interface SenderQueue {
  ready: Map<string, Incoming>;
  failures: number;
  retryAt: number;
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
    if (queue.ready.size === 0) this.#queues.delete(copy.from);
  }

  /** Rests a sender's mail. Returns whether it was flowing until now. */
  holdBack(from: string): boolean {
    const queue = this.#queues.get(from);
    if (!queue) return false;
    queue.retryAt = performance.now() + backoffMs(++queue.failures, 100, 2000);
    if (queue.failures > 1) return false;
    for (const copy of queue.ready.values()) {
      this.#memory -= copy.memory;
      copy.unload();
    }
    return true;
  }

  holdBackAll(): void {
    for (const from of this.#queues.keys()) this.holdBack(from);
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

  #enqueue(copies: Incoming[]): void {
    for (const copy of copies) {
      if (this.#readyIds.has(copy.id)) continue;
      const queue = this.#queues.get(copy.from) ?? {
        ready: new Map<string, Incoming>(),
        failures: 0,
        retryAt: 0,
      };
      this.#queues.set(copy.from, queue);
      if (queue.failures > 0) copy.unload();
      queue.ready.set(copy.id, copy);
      this.#readyIds.add(copy.id);
      this.#memory += copy.memory;
    }
  }
}
