import type { RecordRef } from '../../broker/connection.js';
import type { StoredEnvelope } from '../../broker/mail-store.js';
import type { Session } from '../../broker/team-link.js';
import { backoffMs, SECOND } from '../../core/duration.js';
import { groupOf } from '../../core/message-id.js';
import { Loop } from '../../platform/loop.js';
import type { HostContext } from '../host-context.js';
import { type Lane, type Slot, SMALL_BYTES } from './lane.js';
import type { Lanes } from './lanes.js';
import { ageOf, type RecordNote } from './spool.js';

const STALE_MS = 15 * SECOND;
/** A copy that was there when last checked is checked again at most this often, and only one in each round. */
const RECHECK_MS = 15 * SECOND;
const ROUND_MS = 7 * SECOND;
const LANES_AT_ONCE = 32;
const SIGNATURE_CHARACTERS = 12;

export function recordNoteOf(
  { sequence, signature, envelopes }: RecordRef & { envelopes: StoredEnvelope[] },
  index: number,
): RecordNote {
  const { previous, content } = envelopes[index] ?? {};
  return {
    ...{ sequence, signature: signature.slice(0, SIGNATURE_CHARACTERS) },
    ...(previous && { hasPrevious: true }),
    ...(content && 'blob' in content && content),
  };
}

/** Settles what the hub has receipts for in a copy's group, and says of each record with that copy whether it names a predecessor. */
export async function askHubAbout(
  session: Session,
  lanes: Lanes,
  { to }: Lane,
  { letter, copy }: Slot,
): Promise<{ hasPrevious?: boolean }[]> {
  const { mail, receipts, signer } = session;
  const route = { to, origin: signer, group: groupOf(letter.id) };
  const { record } = copy;
  const onHub: { hasPrevious?: boolean }[] = [];
  // Mail first: it leaves the hub only after its receipt is there.
  if (record && (await mail.holds(route, record))) {
    if (!record.blob || !(await mail.mustComeAgain(route, { content: { blob: record.blob } })))
      onHub.push(record);
  } else {
    for await (const parcel of mail.find(route)) {
      for (const [index, envelope] of parcel.envelopes.entries()) {
        if (envelope.id !== letter.id || (await mail.mustComeAgain(route, envelope))) continue;
        onHub.push({ hasPrevious: envelope.previous !== undefined });
        if (letter.bytes > SMALL_BYTES && copy.state === 'stored') copy.record = recordNoteOf(parcel, index);
      }
    }
  }
  for (const receipt of (await receipts.settledOn(route)).values()) lanes.settle(receipt);
  return onHub;
}

/**
 * Checks each lane's oldest stored copy against the hub: it has a receipt that we missed, or it is still there,
 * or the hub has lost it and the lane is sent again. This one check mends a wipe, a purge and a restore.
 */
export class Auditor {
  readonly #context: HostContext;
  readonly #lanes: Lanes;
  readonly #loop: Loop;
  /** When each copy was found on the hub, and from when it must be checked whatever that costs. Any doubt clears this. */
  #checked = new WeakMap<Slot, { at: number; dueAt: number }>();
  #roundsSinceConnecting = 0;

  constructor(context: HostContext, lanes: Lanes) {
    this.#context = context;
    this.#lanes = lanes;
    const run = async (): Promise<number> => {
      await this.#auditAll();
      // What is sent again after an outage may have been settled in it, and then no receipt comes.
      return backoffMs(++this.#roundsSinceConnecting, SECOND, ROUND_MS);
    };
    this.#loop = new Loop({ job: 'check sent mail', log: context.log, run });
    context.link.on('connect', () => (this.#roundsSinceConnecting = 0));
    // The hub publishes a new roster whenever it has had to set up the streams again.
    context.link.on('connect', this.#doubtAll).on('roster', this.#doubtAll);
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  readonly #doubtAll = (): void => {
    this.#checked = new WeakMap();
    this.#loop.wake();
  };

  async #auditAll(): Promise<void> {
    const { session } = this.#context.link;
    if (!session) return;
    const lanes = this.#lanesToAudit().values();
    const faults: unknown[] = [];
    const work = async (): Promise<void> => {
      for (const lane of lanes)
        await this.#audit(session, lane).catch((error: unknown) => faults.push(error));
    };
    // One after another, the last lanes would never be reached on a connection that keeps breaking.
    await Promise.all(Array.from({ length: LANES_AT_ONCE }, work));
    if (faults.length > 0 && !session.signal.aborted) throw faults[0];
  }

  #lanesToAudit(): Lane[] {
    const now = performance.now();
    const due: Lane[] = [];
    let longestAgo: { lane?: Lane; at: number } = { at: now - RECHECK_MS };
    for (const lane of this.#lanes.all()) {
      const slot = lane.oldestStored();
      const check = slot && this.#checked.get(slot);
      if (slot && (!check || check.dueAt <= now)) due.push(lane);
      else if (check && check.at < longestAgo.at) longestAgo = { lane, at: check.at };
    }
    return longestAgo.lane ? [...due, longestAgo.lane] : due;
  }

  async #audit(session: Session, lane: Lane): Promise<void> {
    const checked = this.#checked;
    // Only what is stored by now, so that a steady flow cannot keep the audit on one lane.
    const stored = [...lane.slots()].filter(({ copy }) => copy.state === 'stored');
    for (const slot of stored) {
      const isWaiting = (): boolean => slot.copy.state === 'stored';
      if (!isWaiting()) continue;
      const wasChecked = checked.delete(slot);
      const onHub = await askHubAbout(session, this.#lanes, lane, slot);
      if (!isWaiting()) continue;
      // Its predecessor is settled, but the reader may have no way left to know that.
      const mayBeHeld = !slot.before && onHub.every(({ hasPrevious }) => hasPrevious);
      const staleInMs = mayBeHeld ? STALE_MS - ageOf(slot.letter) : Infinity;
      if (onHub.length === 0) {
        this.#context.log.info({ from: lane.from, to: lane.to }, 'Resending mail that the hub has lost');
        this.#lanes.sendAgain(lane, stored);
        if (wasChecked) this.#doubtAll();
      } else if (staleInMs < 0) this.#lanes.sendAgain(lane, [slot]);
      else {
        // One that follows a copy which is not stored may be dropped by a full hub.
        const dueInMs = slot.before ? RECHECK_MS : staleInMs;
        checked.set(slot, { at: performance.now(), dueAt: performance.now() + dueInMs });
      }
      return;
    }
  }
}
