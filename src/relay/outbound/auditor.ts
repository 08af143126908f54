import type { Session } from '../../broker/team-link.js';
import { formatDuration, SECOND } from '../../core/duration.js';
import { groupOf } from '../../core/message-id.js';
import { Loop } from '../../platform/loop.js';
import type { HostContext } from '../host-context.js';
import type { Lane, Slot } from './lane.js';
import type { Lanes } from './lanes.js';

const AUDIT_EVERY_MS = 15 * SECOND;

export type GiveUp = (lane: Lane, slot: Slot, reason: string) => void;

/**
 * Checks each lane's oldest stored copy against the hub: it has a receipt that we missed, or it is still there,
 * or the hub has lost it and the lane is sent again. This one check mends a wipe, a purge and a restore.
 */
export class Auditor {
  readonly #context: HostContext;
  readonly #lanes: Lanes;
  readonly #giveUp: GiveUp;
  readonly #loop: Loop;

  constructor(context: HostContext, lanes: Lanes, giveUp: GiveUp) {
    this.#context = context;
    this.#lanes = lanes;
    this.#giveUp = giveUp;
    const run = (): Promise<void> => this.#auditAll();
    this.#loop = new Loop({ job: 'check sent mail', log: context.log, run, everyMs: AUDIT_EVERY_MS });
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
      for (const lane of this.#lanes.all()) await this.#audit(session, lane);
    } catch (error) {
      if (!session.signal.aborted) throw error;
    }
  }

  async #audit(session: Session, lane: Lane): Promise<void> {
    const startedAt = Date.now();
    for (let slot = lane.oldest; slot?.copy.state === 'stored'; slot = lane.oldest) {
      const { id } = slot.letter;
      const route = { to: lane.to, origin: this.#context.host, group: groupOf(id) };
      // Mail first: it leaves the hub only after its receipt is there.
      const onHub = [];
      for await (const { envelopes } of session.mail.find(route))
        onHub.push(...envelopes.filter((e) => e.id === id));
      for (const receipt of (await session.receipts.settledOn(route)).values()) this.#lanes.settle(receipt);
      const ageMs = startedAt - (slot.copy.storedAtMs ?? 0);
      if (lane.oldest !== slot) {
        // We have caught up with mail that is flowing as it should.
        if (ageMs < 0 && onHub.length > 0) return;
        continue;
      }
      if (onHub.length === 0) {
        this.#recoverLost(lane);
      } else if (ageMs > AUDIT_EVERY_MS && onHub.every(({ previous }) => previous !== undefined)) {
        // Its predecessor is settled, but the reader may have no way left to know that.
        this.#lanes.sendAgain(lane, [slot]);
      }
      return;
    }
  }

  #recoverLost(lane: Lane): void {
    const { mailKeepMs } = this.#context.limits();
    const stored = [...lane.slots()].filter(({ copy }) => copy.state === 'stored');
    this.#context.log.info(
      { from: lane.from, to: lane.to, count: stored.length },
      'Resending mail that the hub lost',
    );
    for (const slot of stored) {
      // By now the recipient's ledger may have forgotten it, and it could arrive twice.
      if (Date.now() - (slot.copy.storedAtMs ?? 0) <= mailKeepMs) continue;
      this.#giveUp(
        lane,
        slot,
        `No receipt came within ${formatDuration(mailKeepMs)}, and the hub no longer has it`,
      );
    }
    this.#lanes.sendAgain(lane, stored);
  }
}
