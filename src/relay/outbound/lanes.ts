import type { Logger } from '../../core/logger.js';
import type { Receipt } from '../../core/receipt.js';
import { Lane, type Slot } from './lane.js';
import { type Copy, isSettled, type Letter, type Spool } from './spool.js';

/** Every lane of one team, and the changes that their copies go through. */
export class Lanes {
  /** Lanes that may have something to send. */
  readonly busy = new Set<Lane>();
  readonly #lanes = new Map<string, Lane>();
  readonly #spool: Spool;
  readonly #log: Logger;
  readonly #onBusy: () => void;

  constructor(spool: Spool, log: Logger, onBusy: () => void) {
    this.#spool = spool;
    this.#log = log;
    this.#onBusy = onBusy;
  }

  all(): Lane[] {
    return [...this.#lanes.values()];
  }

  between(from: string, to: string): Lane | undefined {
    return this.#lanes.get(`${from}/${to}`);
  }

  add(letter: Letter): void {
    for (const copy of letter.copies) {
      if (isSettled(copy)) continue;
      const lane = this.between(letter.from, copy.to) ?? new Lane(letter.from, copy.to, copy.local);
      this.#lanes.set(`${letter.from}/${copy.to}`, lane);
      lane.append(letter, copy);
      if (lane.local && !copy.local) this.routeThroughHub(lane);
      this.markBusy(lane);
    }
  }

  markStored({ letter, copy }: Slot): void {
    // The receipt can outrun the hub's own answer.
    if (isSettled(copy)) return;
    this.#change(letter, copy, { state: 'stored' });
  }

  settle({ id, from, to, state, reason }: Receipt): void {
    const lane = this.between(from, to);
    const slot = lane?.remove(id);
    if (!lane || !slot) return;
    this.#change(slot.letter, slot.copy, state === 'failed' ? { state, reason } : { state: 'delivered' });
    if (state === 'failed')
      this.#log.warn({ id, from, to, cause: reason }, 'A message could not be delivered');
    if (lane.oldest) return;
    this.#lanes.delete(`${from}/${to}`);
    this.busy.delete(lane);
  }

  sendAgain(lane: Lane, slots: Iterable<Slot>): void {
    for (const slot of slots) {
      slot.inFlight = false;
      if (!isSettled(slot.copy)) slot.copy.state = 'queued';
    }
    lane.rewind();
    this.markBusy(lane);
  }

  routeThroughHub(lane: Lane): void {
    lane.local = false;
    for (const { letter, copy } of lane.slots()) this.#change(letter, copy, { local: false });
    this.sendAgain(lane, lane.slots());
  }

  markBusy(lane: Lane): void {
    this.busy.add(lane);
    this.#onBusy();
  }

  #change(letter: Letter, copy: Copy, change: Partial<Copy>): void {
    Object.assign(copy, change);
    this.#spool.save(letter);
  }
}
