import { PostriderError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import type { Receipt } from '../../core/receipt.js';
import { timeOf } from '../../core/message-id.js';
import { Loop } from '../../platform/loop.js';
import { Lane, type Slot } from './lane.js';
import { type Copy, isSettled, type Letter, type RecordNote, type Spool } from './spool.js';

/** A lane's further unsent copies stay in the journal, so that days without the hub cost no memory. */
const MOST_UNSENT_IN_MEMORY = 1000;

const isLow = (lane: Lane): boolean =>
  lane.overflow !== undefined && lane.unsentCount < MOST_UNSENT_IN_MEMORY / 2;

const unsettledCopyIn = ({ from, copies }: Letter, lane: Lane): Copy | undefined =>
  copies.find((copy) => from === lane.from && copy.to === lane.to && !isSettled(copy));

/** Every lane of one team, and the changes that their copies go through. */
export class Lanes {
  /** Lanes that may have something to send. */
  readonly busy = new Set<Lane>();
  readonly #lanes = new Map<string, Lane>();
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
      if (lane.local && !copy.local) this.routeThroughHub(lane);
      if (!lane.local && lane.unsentCount >= MOST_UNSENT_IN_MEMORY)
        lane.overflow ??= { count: 0, sinceMs: timeOf(letter.id), fromKey: letter.key };
      if (lane.overflow) lane.overflow.count++;
      else lane.append(letter, copy);
      this.markBusy(lane);
    }
    this.#unloadIfInNoLane(letter);
  }

  refillIfLow(lane: Lane): void {
    if (isLow(lane)) this.#refiller.wake();
  }

  stop(): Promise<void> {
    return this.#refiller.stop();
  }

  markStored({ letter, copy }: Slot, record?: RecordNote): void {
    // The receipt can outrun the hub's own answer.
    if (isSettled(copy)) return;
    this.#change(letter, copy, { state: 'stored', record });
  }

  settle({ id, from, to, state, reason }: Receipt): void {
    const lane = this.between(from, to);
    const slot = lane && (lane.remove(id) ?? this.#takeFromOverflow(lane, id));
    if (!lane || !slot) return;
    this.#change(slot.letter, slot.copy, state === 'failed' ? { state, reason } : { state: 'delivered' });
    this.#unloadIfInNoLane(slot.letter);
    if (state === 'failed')
      this.#log.warn({ id, from, to, cause: reason }, 'A message could not be delivered');
    this.refillIfLow(lane);
    if (lane.oldest || lane.overflow) return;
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

  #takeFromOverflow(lane: Lane, id: string): Pick<Slot, 'letter' | 'copy'> | undefined {
    const letter = lane.overflow && this.#spool.find(id);
    const copy = letter && unsettledCopyIn(letter, lane);
    if (!lane.overflow || !letter || !copy) return undefined;
    this.#spool.keepLoaded(letter);
    if (--lane.overflow.count === 0) lane.overflow = undefined;
    return { letter, copy };
  }

  #unloadIfInNoLane(letter: Letter): void {
    const { id, from, copies, awaitsVerdict } = letter;
    const isInUse = awaitsVerdict ?? copies.some(({ to }) => this.between(from, to)?.has(id));
    if (!isInUse && copies.some(({ state }) => state === 'queued')) this.#spool.unload(letter);
  }

  async #refill(): Promise<void> {
    for (const lane of this.all().filter(isLow)) {
      const before = JSON.stringify(lane.overflow);
      for await (const id of this.#spool.idsOf(lane.from, lane.overflow?.fromKey ?? '')) {
        const { overflow } = lane;
        if (!overflow || lane.unsentCount >= MOST_UNSENT_IN_MEMORY) break;
        const letter = this.#spool.find(id);
        const copy = letter && unsettledCopyIn(letter, lane);
        if (!letter || !copy || letter.key < overflow.fromKey || lane.has(letter.id)) continue;
        this.#spool.keepLoaded(letter);
        lane.append(letter, copy);
        lane.overflow =
          overflow.count > 1
            ? { count: overflow.count - 1, sinceMs: timeOf(letter.id), fromKey: letter.key }
            : undefined;
      }
      if (isLow(lane) && JSON.stringify(lane.overflow) === before)
        throw new PostriderError('internal', `The journal has lost mail from ${lane.from} to ${lane.to}`);
      if (this.between(lane.from, lane.to) === lane) this.markBusy(lane);
    }
  }

  #change(letter: Letter, copy: Copy, change: Partial<Copy>): void {
    Object.assign(copy, change);
    this.#spool.save(letter);
  }
}
