import { PostriderError } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Receipt } from '../../core/mail/receipt.js';
import { timeOf } from '../../core/mail/message-id.js';
import { Loop } from '../../platform/async/loop.js';
import { SendQueue, type QueuedCopy } from './send-queue.js';
import { type Copy, isSettled, type OutboxEntry, type RecordNote, type Spool } from './spool.js';

/** A lane's further unsent copies stay in the journal, so that days without the hub cost no memory. */
const MOST_UNSENT_IN_MEMORY = 1000;

const isLow = (queue: SendQueue): boolean =>
  queue.overflow !== undefined && queue.unsentCount < MOST_UNSENT_IN_MEMORY / 2;

const unsettledCopyIn = ({ from, copies }: OutboxEntry, queue: SendQueue): Copy | undefined =>
  copies.find((copy) => from === queue.from && copy.to === queue.to && !isSettled(copy));

/** Every lane of one team, and the changes that their copies go through. */
export class SendQueues {
  /** Lanes that may have something to send. */
  readonly busy = new Set<SendQueue>();
  readonly #queues = new Map<string, SendQueue>();
  readonly #spool: Spool;
  readonly #log: Logger;
  readonly #onBusy: () => void;
  readonly #refiller: Loop;

  constructor(spool: Spool, log: Logger, onBusy: () => void) {
    this.#spool = spool;
    this.#log = log;
    this.#onBusy = onBusy;
    this.#refiller = new Loop({ job: 'read waiting mail from the journal', log, run: () => this.#refill() });
  }

  all(): SendQueue[] {
    return [...this.#queues.values()];
  }

  between(from: string, to: string): SendQueue | undefined {
    return this.#queues.get(`${from}/${to}`);
  }

  add(entry: OutboxEntry): void {
    for (const copy of entry.copies) {
      if (isSettled(copy)) continue;
      const queue = this.between(entry.from, copy.to) ?? new SendQueue(entry.from, copy.to, copy.local);
      this.#queues.set(`${entry.from}/${copy.to}`, queue);
      if (queue.local && !copy.local) this.routeThroughHub(queue);
      if (!queue.local && queue.unsentCount >= MOST_UNSENT_IN_MEMORY)
        queue.overflow ??= { count: 0, sinceMs: timeOf(entry.id), fromKey: entry.key };
      if (queue.overflow) queue.overflow.count++;
      else queue.append(entry, copy);
      this.markBusy(queue);
    }
    this.#unloadIfInNoQueue(entry);
  }

  refillIfLow(queue: SendQueue): void {
    if (isLow(queue)) this.#refiller.wake();
  }

  stop(): Promise<void> {
    return this.#refiller.stop();
  }

  markStored({ letter: entry, copy }: QueuedCopy, record?: RecordNote): void {
    // The receipt can outrun the hub's own answer.
    if (isSettled(copy)) return;
    this.#change(entry, copy, { state: 'stored', record });
  }

  settle({ id, from, to, state, reason }: Receipt): void {
    const queue = this.between(from, to);
    const slot = queue && (queue.remove(id) ?? this.#takeFromOverflow(queue, id));
    if (!queue || !slot) return;
    this.#change(slot.letter, slot.copy, state === 'failed' ? { state, reason } : { state: 'delivered' });
    this.#unloadIfInNoQueue(slot.letter);
    if (state === 'failed')
      this.#log.warn({ id, from, to, cause: reason }, 'A message could not be delivered');
    this.refillIfLow(queue);
    if (queue.oldest || queue.overflow) return;
    this.#queues.delete(`${from}/${to}`);
    this.busy.delete(queue);
  }

  sendAgain(queue: SendQueue, slots: Iterable<QueuedCopy>): void {
    for (const slot of slots) {
      slot.inFlight = false;
      if (!isSettled(slot.copy)) slot.copy.state = 'queued';
    }
    queue.rewind();
    this.markBusy(queue);
  }

  routeThroughHub(queue: SendQueue): void {
    queue.local = false;
    for (const { letter: entry, copy } of queue.slots()) this.#change(entry, copy, { local: false });
    this.sendAgain(queue, queue.slots());
  }

  markBusy(queue: SendQueue): void {
    this.busy.add(queue);
    this.#onBusy();
  }

  #takeFromOverflow(queue: SendQueue, id: string): Pick<QueuedCopy, 'letter' | 'copy'> | undefined {
    const entry = queue.overflow && this.#spool.find(id);
    const copy = entry && unsettledCopyIn(entry, queue);
    if (!queue.overflow || !entry || !copy) return undefined;
    this.#spool.keepLoaded(entry);
    if (--queue.overflow.count === 0) queue.overflow = undefined;
    return { letter: entry, copy };
  }

  #unloadIfInNoQueue(entry: OutboxEntry): void {
    const { id, from, copies, awaitsVerdict } = entry;
    const isInUse = awaitsVerdict ?? copies.some(({ to }) => this.between(from, to)?.has(id));
    if (!isInUse && copies.some(({ state }) => state === 'queued')) this.#spool.unload(entry);
  }

  async #refill(): Promise<void> {
    for (const queue of this.all().filter(isLow)) {
      const before = JSON.stringify(queue.overflow);
      for await (const id of this.#spool.idsOf(queue.from, queue.overflow?.fromKey ?? '')) {
        const { overflow } = queue;
        if (!overflow || queue.unsentCount >= MOST_UNSENT_IN_MEMORY) break;
        const entry = this.#spool.find(id);
        const copy = entry && unsettledCopyIn(entry, queue);
        if (!entry || !copy || entry.key < overflow.fromKey || queue.has(entry.id)) continue;
        this.#spool.keepLoaded(entry);
        queue.append(entry, copy);
        queue.overflow =
          overflow.count > 1
            ? { count: overflow.count - 1, sinceMs: timeOf(entry.id), fromKey: entry.key }
            : undefined;
      }
      if (isLow(queue) && JSON.stringify(queue.overflow) === before)
        throw new PostriderError('internal', `The journal has lost mail from ${queue.from} to ${queue.to}`);
      if (this.between(queue.from, queue.to) === queue) this.markBusy(queue);
    }
  }

  #change(entry: OutboxEntry, copy: Copy, change: Partial<Copy>): void {
    Object.assign(copy, change);
    this.#spool.save(entry);
  }
}
