import type { RecordRef } from '../../broker/connection/connection.js';
import type { StoredEnvelope } from '../../broker/mail/mail-store.js';
import type { Session } from '../../broker/connection/team-link.js';
import { backoffMs, SECOND } from '../../core/text/duration.js';
import { groupOf } from '../../core/mail/message-id.js';
import { Loop } from '../../platform/async/loop.js';
import type { HostContext } from '../host-context.js';
import { type SendQueue, type QueuedCopy, SMALL_BYTES } from './send-queue.js';
import type { SendQueues } from './send-queues.js';
import { ageOf, type RecordNote } from './spool.js';

const STALE_MS = 15 * SECOND;
/** A copy that was there when last checked is checked again at most this often, and only one in each round. */
const RECHECK_MS = 15 * SECOND;
const ROUND_MS = 7 * SECOND;
const QUEUES_AT_ONCE = 32;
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
  queues: SendQueues,
  { to }: SendQueue,
  { letter: entry, copy }: QueuedCopy,
): Promise<{ hasPrevious?: boolean }[]> {
  const { mail, receipts, signer } = session;
  const route = { to, origin: signer, group: groupOf(entry.id) };
  const { record } = copy;
  const onHub: { hasPrevious?: boolean }[] = [];
  // Mail first: it leaves the hub only after its receipt is there.
  if (record && (await mail.holds(route, record))) {
    if (!record.blob || !(await mail.mustComeAgain(route, { content: { blob: record.blob } })))
      onHub.push(record);
  } else {
    for await (const batch of mail.find(route)) {
      for (const [index, envelope] of batch.envelopes.entries()) {
        if (envelope.id !== entry.id || (await mail.mustComeAgain(route, envelope))) continue;
        onHub.push({ hasPrevious: envelope.previous !== undefined });
        if (entry.bytes > SMALL_BYTES && copy.state === 'stored') copy.record = recordNoteOf(batch, index);
      }
    }
  }
  for (const receipt of (await receipts.settledOn(route)).values()) queues.settle(receipt);
  return onHub;
}

/**
 * Checks each lane's oldest stored copy against the hub: it has a receipt that we missed, or it is still there,
 * or the hub has lost it and the lane is sent again. This one check mends a wipe, a purge and a restore.
 */
export class Reconciler {
  readonly #context: HostContext;
  readonly #queues: SendQueues;
  readonly #loop: Loop;
  /** When each copy was found on the hub, and from when it must be checked whatever that costs. Any doubt clears this. */
  #checked = new WeakMap<QueuedCopy, { at: number; dueAt: number }>();
  #roundsSinceConnecting = 0;

  constructor(context: HostContext, queues: SendQueues) {
    this.#context = context;
    this.#queues = queues;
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
    const queues = this.#queuesToAudit().values();
    const faults: unknown[] = [];
    const work = async (): Promise<void> => {
      for (const queue of queues)
        await this.#audit(session, queue).catch((error: unknown) => faults.push(error));
    };
    // One after another, the last lanes would never be reached on a connection that keeps breaking.
    await Promise.all(Array.from({ length: QUEUES_AT_ONCE }, work));
    if (faults.length > 0 && !session.signal.aborted) throw faults[0];
  }

  #queuesToAudit(): SendQueue[] {
    const now = performance.now();
    const due: SendQueue[] = [];
    let longestAgo: { lane?: SendQueue; at: number } = { at: now - RECHECK_MS };
    for (const queue of this.#queues.all()) {
      const slot = queue.oldestStored();
      const check = slot && this.#checked.get(slot);
      if (slot && (!check || check.dueAt <= now)) due.push(queue);
      else if (check && check.at < longestAgo.at) longestAgo = { lane: queue, at: check.at };
    }
    return longestAgo.lane ? [...due, longestAgo.lane] : due;
  }

  async #audit(session: Session, queue: SendQueue): Promise<void> {
    const checked = this.#checked;
    // Only what is stored by now, so that a steady flow cannot keep the audit on one lane.
    const stored = [...queue.slots()].filter(({ copy }) => copy.state === 'stored');
    for (const slot of stored) {
      const isWaiting = (): boolean => slot.copy.state === 'stored';
      if (!isWaiting()) continue;
      const wasChecked = checked.delete(slot);
      const onHub = await askHubAbout(session, this.#queues, queue, slot);
      if (!isWaiting()) continue;
      // Its predecessor is settled, but the reader may have no way left to know that.
      const mayBeHeld = !slot.before && onHub.every(({ hasPrevious }) => hasPrevious);
      const staleInMs = mayBeHeld ? STALE_MS - ageOf(slot.letter) : Infinity;
      if (onHub.length === 0) {
        this.#context.log.info({ from: queue.from, to: queue.to }, 'Resending mail that the hub has lost');
        this.#queues.sendAgain(queue, stored);
        if (wasChecked) this.#doubtAll();
      } else if (staleInMs < 0) this.#queues.sendAgain(queue, [slot]);
      else {
        // One that follows a copy which is not stored may be dropped by a full hub.
        const dueInMs = slot.before ? RECHECK_MS : staleInMs;
        checked.set(slot, { at: performance.now(), dueAt: performance.now() + dueInMs });
      }
      return;
    }
  }
}
