import type { Session } from '../../broker/team-link.js';
import { formatDuration } from '../../core/duration.js';
import { type Receipt, receiptFor } from '../../core/receipt.js';
import { Loop } from '../../platform/loop.js';
import type { HostContext } from '../host-context.js';
import { askHubAbout } from './auditor.js';
import type { Lane, Slot } from './lane.js';
import type { Lanes } from './lanes.js';
import { ageOf } from './spool.js';

/**
 * Gives up on copies that must not be sent: those for a name that the team does not know, once the hub has said so
 * for a while (it may be joining now), and those so old that the recipient's ledger could have forgotten them.
 */
export class Undeliverable {
  readonly #context: HostContext;
  readonly #lanes: Lanes;
  readonly #report: (receipt: Receipt) => void;
  readonly #loop: Loop;
  /** Time without the hub does not count, so each session starts the clocks afresh. */
  readonly #firstDenied = new WeakMap<Slot, { session: Session; at: number }>();
  #isWatching = false;

  constructor(context: HostContext, lanes: Lanes, report: (receipt: Receipt) => void) {
    this.#context = context;
    this.#lanes = lanes;
    this.#report = report;
    this.#loop = new Loop({ job: 'look up recipients', log: context.log, run: () => this.#check() });
  }

  /** Whether the lane's next copy must not be sent now. If so, this sees to it. */
  readonly holdsUp = (session: Session, lane: Lane): boolean => {
    if (!this.#isHeldUp(session, lane)) return false;
    if (!this.#isWatching) this.#loop.wake();
    return (this.#isWatching = true);
  };

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  #isHeldUp(session: Session, lane: Lane): boolean {
    const next = lane.local ? undefined : lane.nextUnsent();
    return next !== undefined && (!session.roster().hasAddress(lane.to) || this.#hasExpired(next));
  }

  #hasExpired({ letter }: Slot): boolean {
    return ageOf(letter) > this.#context.limits().mailKeepMs;
  }

  async #check(): Promise<number | undefined> {
    const { session } = this.#context.link;
    await session?.refreshRoster();
    const heldUp = session ? this.#lanes.all().filter((lane) => this.#isHeldUp(session, lane)) : [];
    this.#isWatching = heldUp.length > 0;
    if (!session || !this.#isWatching) return undefined;
    for (const lane of heldUp) {
      const isUnsent = ({ copy, inFlight }: Slot): boolean => copy.state === 'queued' && !inFlight;
      for (const slot of [...lane.slots()].filter(isUnsent)) {
        const reason = this.#whyGiveUp(session, lane, slot);
        if (!reason) continue;
        // An earlier try may have reached the hub, with only its answer lost.
        if ((await askHubAbout(session, this.#lanes, lane, slot)).length > 0) this.#lanes.markStored(slot);
        const copy = { id: slot.letter.id, from: lane.from, to: lane.to, origin: this.#context.host };
        if (isUnsent(slot)) this.#report(receiptFor(copy, 'failed', reason));
      }
      this.#lanes.markBusy(lane);
    }
    return 250;
  }

  #whyGiveUp(session: Session, { to }: Lane, slot: Slot): string | undefined {
    const roster = session.roster();
    const { mailKeepMs, unknownNameGraceMs } = roster.record.limits;
    if (this.#hasExpired(slot))
      return `It got no receipt within ${formatDuration(mailKeepMs)} (limits.mailKeep)`;
    if (roster.hasAddress(to)) return undefined;
    const earlier = this.#firstDenied.get(slot);
    const denied = earlier?.session === session ? earlier : { session, at: performance.now() };
    this.#firstDenied.set(slot, denied);
    return performance.now() - denied.at >= unknownNameGraceMs ? roster.whyNoRecipient(to) : undefined;
  }
}
