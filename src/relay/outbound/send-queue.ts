import { KIB } from '../../core/mail/limits.js';
import { groupOf } from '../../core/mail/message-id.js';
import type { BlockedReason } from '../../core/monitoring/problems.js';
import type { Copy, OutboxEntry } from './spool.js';

const BATCH_BYTES = 256 * KIB;
/** Up to this size, a message costs a slow link little more than asking about it does. */
export const SMALL_BYTES = 4 * KIB;

export interface QueuedCopy {
  letter: OutboxEntry;
  copy: Copy;
  /** Handed to the hub or to a local inbox, with no answer yet. */
  inFlight: boolean;
  /** Rises by one along the lane. */
  number: number;
  before?: QueuedCopy;
  after?: QueuedCopy;
}

/** The unsettled copies from one sender to one recipient, in the order of acceptance. */
export class SendQueue {
  readonly from: string;
  readonly to: string;
  /** A lane may turn from local to the hub but never back, so its two ways cannot overtake each other. */
  local: boolean;
  failures = 0;
  blockedReason: BlockedReason | undefined;
  retryAt = 0;
  batchesInFlight = 0;
  oldest: QueuedCopy | undefined;
  /** Its newest copies, which wait in the journal alone. `fromKey` is no later than the first one's letter. */
  overflow: { count: number; sinceMs: number; fromKey: string } | undefined;
  #appended = 0;
  readonly #slots = new Map<string, QueuedCopy>();
  #newest: QueuedCopy | undefined;
  /** Nothing before this slot needs sending. */
  #cursor: QueuedCopy | undefined;

  constructor(from: string, to: string, local: boolean) {
    this.from = from;
    this.to = to;
    this.local = local;
  }

  slots(): Iterable<QueuedCopy> {
    return this.#slots.values();
  }

  oldestStored(): QueuedCopy | undefined {
    for (const slot of this.slots()) if (slot.copy.state === 'stored') return slot;
    return undefined;
  }

  has(id: string): boolean {
    return this.#slots.has(id);
  }

  /** About how many of the copies in memory have yet to be sent. */
  get unsentCount(): number {
    this.nextUnsent();
    return this.#cursor ? this.#appended - this.#cursor.number + 1 : 0;
  }

  append(entry: OutboxEntry, copy: Copy): void {
    const slot: QueuedCopy = {
      letter: entry,
      copy,
      inFlight: false,
      number: ++this.#appended,
      before: this.#newest,
    };
    if (this.#newest) this.#newest.after = slot;
    this.#newest = slot;
    this.oldest ??= slot;
    this.#cursor ??= slot;
    this.#slots.set(entry.id, slot);
  }

  remove(id: string): QueuedCopy | undefined {
    const slot = this.#slots.get(id);
    if (!slot) return undefined;
    this.#slots.delete(id);
    if (slot.before) slot.before.after = slot.after;
    else this.oldest = slot.after;
    if (slot.after) slot.after.before = slot.before;
    else this.#newest = slot.before;
    if (this.#cursor === slot) this.#cursor = slot.after;
    return slot;
  }

  /** Call after making any slot sendable again. */
  rewind(): void {
    this.#cursor = this.oldest;
  }

  nextUnsent(): QueuedCopy | undefined {
    while (this.#cursor && (this.#cursor.inFlight || this.#cursor.copy.state !== 'queued')) {
      this.#cursor = this.#cursor.after;
    }
    return this.#cursor?.letter.awaitsVerdict ? undefined : this.#cursor;
  }

  /** The next unsent copies of one group, now marked as in flight. */
  takeBatch(mostBytes: number): QueuedCopy[] {
    const batch: QueuedCopy[] = [];
    let bytes = 0;
    for (let slot = this.nextUnsent(); slot; slot = this.nextUnsent()) {
      bytes += slot.letter.bytes;
      const [first] = batch;
      // Mail before an upload does not wait for it.
      if (
        first &&
        (bytes > Math.min(mostBytes, BATCH_BYTES) ||
          slot.letter.hasLuggage ||
          groupOf(first.letter.id) !== groupOf(slot.letter.id))
      )
        break;
      slot.inFlight = true;
      batch.push(slot);
    }
    return batch;
  }
}
