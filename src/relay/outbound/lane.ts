import { KIB } from '../../core/limits.js';
import { groupOf } from '../../core/message-id.js';
import type { Hindrance } from '../../core/problems.js';
import type { Copy, Letter } from './spool.js';

const PARCEL_BYTES = 256 * KIB;
/** Up to this size, a message costs a slow link little more than asking about it does. */
export const SMALL_BYTES = 4 * KIB;

export interface Slot {
  letter: Letter;
  copy: Copy;
  /** Handed to the hub or to a local inbox, with no answer yet. */
  inFlight: boolean;
  /** Rises by one along the lane. */
  number: number;
  before?: Slot;
  after?: Slot;
}

/** The unsettled copies from one sender to one recipient, in the order of acceptance. */
export class Lane {
  readonly from: string;
  readonly to: string;
  /** A lane may turn from local to the hub but never back, so its two ways cannot overtake each other. */
  local: boolean;
  failures = 0;
  hindrance: Hindrance | undefined;
  retryAt = 0;
  parcelsInFlight = 0;
  oldest: Slot | undefined;
  /** Its newest copies, which wait in the journal alone. `fromKey` is no later than the first one's letter. */
  overflow: { count: number; sinceMs: number; fromKey: string } | undefined;
  #appended = 0;
  readonly #slots = new Map<string, Slot>();
  #newest: Slot | undefined;
  /** Nothing before this slot needs sending. */
  #cursor: Slot | undefined;

  constructor(from: string, to: string, local: boolean) {
    this.from = from;
    this.to = to;
    this.local = local;
  }

  slots(): Iterable<Slot> {
    return this.#slots.values();
  }

  oldestStored(): Slot | undefined {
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

  append(letter: Letter, copy: Copy): void {
    const slot: Slot = { letter, copy, inFlight: false, number: ++this.#appended, before: this.#newest };
    if (this.#newest) this.#newest.after = slot;
    this.#newest = slot;
    this.oldest ??= slot;
    this.#cursor ??= slot;
    this.#slots.set(letter.id, slot);
  }

  remove(id: string): Slot | undefined {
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

  nextUnsent(): Slot | undefined {
    while (this.#cursor && (this.#cursor.inFlight || this.#cursor.copy.state !== 'queued')) {
      this.#cursor = this.#cursor.after;
    }
    return this.#cursor?.letter.awaitsVerdict ? undefined : this.#cursor;
  }

  /** The next unsent copies of one group, now marked as in flight. */
  takeParcel(mostBytes: number): Slot[] {
    const parcel: Slot[] = [];
    let bytes = 0;
    for (let slot = this.nextUnsent(); slot; slot = this.nextUnsent()) {
      bytes += slot.letter.bytes;
      const [first] = parcel;
      // Mail before an upload does not wait for it.
      if (
        first &&
        (bytes > Math.min(mostBytes, PARCEL_BYTES) ||
          slot.letter.hasLuggage ||
          groupOf(first.letter.id) !== groupOf(slot.letter.id))
      )
        break;
      slot.inFlight = true;
      parcel.push(slot);
    }
    return parcel;
  }
}
