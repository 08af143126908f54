import type { StoredEnvelope } from '../../broker/mail-store.js';
import type { Session } from '../../broker/team-link.js';
import { backoffMs, SECOND } from '../../core/duration.js';
import { groupOf } from '../../core/message-id.js';
import { Loop } from '../../platform/loop.js';
import { allFinished } from '../../platform/waiting.js';
import type { HostContext } from '../host-context.js';
import type { Lane, Slot } from './lane.js';
import type { Lanes } from './lanes.js';
import { ageOf } from './spool.js';

const AUDIT_EVERY_MS = 15 * SECOND;
const LANES_AT_ONCE = 32;

/** Settles what the hub has receipts for in a copy's group, and returns the envelopes that it holds of that copy. */
export async function askHubAbout(session: Session, lanes: Lanes, { to }: Lane, { letter }: Slot) {
  const route = { to, origin: session.signer, group: groupOf(letter.id) };
  const onHub: StoredEnvelope[] = [];
  // Mail first: it leaves the hub only after its receipt is there.
  for await (const { envelopes } of session.mail.find(route)) {
    for (const envelope of envelopes.filter(({ id }) => id === letter.id))
      if (!(await session.mail.mustComeAgain(route, envelope))) onHub.push(envelope);
  }
  for (const receipt of (await session.receipts.settledOn(route)).values()) lanes.settle(receipt);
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
  #auditsSinceConnecting = 0;

  constructor(context: HostContext, lanes: Lanes) {
    this.#context = context;
    this.#lanes = lanes;
    const run = async (): Promise<number> => {
      await this.#auditAll();
      // What is sent again after an outage may have been settled in it, and then no receipt comes.
      return backoffMs(++this.#auditsSinceConnecting, SECOND, AUDIT_EVERY_MS);
    };
    this.#loop = new Loop({ job: 'check sent mail', log: context.log, run });
    context.link.on('connect', () => (this.#auditsSinceConnecting = 0));
    // The hub publishes a new roster whenever it has had to set up the streams again.
    context.link.on('connect', this.#loop.wake).on('roster', this.#loop.wake);
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #auditAll(): Promise<void> {
    const { session } = this.#context.link;
    if (!session) return;
    try {
      // One after another, the last lanes would never be reached on a connection that keeps breaking.
      const lanes = this.#lanes.all().values();
      const work = async (): Promise<void> => {
        for (const lane of lanes) await this.#audit(session, lane);
      };
      await allFinished(Array.from({ length: LANES_AT_ONCE }, work));
    } catch (error) {
      if (!session.signal.aborted) throw error;
    }
  }

  async #audit(session: Session, lane: Lane): Promise<void> {
    // Only what is stored by now, so that a steady flow cannot keep the audit on one lane.
    const stored = [...lane.slots()].filter(({ copy }) => copy.state === 'stored');
    for (const slot of stored) {
      const isWaiting = (): boolean => slot.copy.state === 'stored';
      if (!isWaiting()) continue;
      const onHub = await askHubAbout(session, this.#lanes, lane, slot);
      if (!isWaiting()) continue;
      const isStale = !slot.before && ageOf(slot.letter) > AUDIT_EVERY_MS;
      if (onHub.length === 0) {
        this.#context.log.info({ from: lane.from, to: lane.to }, 'Resending mail that the hub has lost');
        this.#lanes.sendAgain(lane, stored);
      } else if (isStale && onHub.every(({ previous }) => previous !== undefined)) {
        // Its predecessor is settled, but the reader may have no way left to know that.
        this.#lanes.sendAgain(lane, [slot]);
      }
      return;
    }
  }
}
