import type { Session } from '../../broker/connection/team-link.js';
import { formatDuration } from '../../core/text/duration.js';
import { type Receipt, receiptFor } from '../../core/mail/receipt.js';
import { Loop } from '../../platform/async/loop.js';
import type { HostContext } from '../host-context.js';
import { askHubAbout } from './reconciler.js';
import type { SendQueue, QueuedCopy } from './send-queue.js';
import type { SendQueues } from './send-queues.js';
import { ageOf } from './spool.js';

/**
 * Gives up on copies that must not be sent: those for a name that the team does not know, once the hub has said so
 * for a while (it may be joining now), and those so old that the recipient's ledger could have forgotten them.
 */
export class Undeliverable {
  readonly #context: HostContext;
  readonly #queues: SendQueues;
  readonly #report: (receipt: Receipt) => void;
  readonly #loop: Loop;
  /** Time without the hub does not count, so each session starts the clocks afresh. */
  readonly #firstDenied = new WeakMap<QueuedCopy, { session: Session; at: number }>();
  #isWatching = false;

  constructor(context: HostContext, queues: SendQueues, report: (receipt: Receipt) => void) {
    this.#context = context;
    this.#queues = queues;
    this.#report = report;
    this.#loop = new Loop({ job: 'look up recipients', log: context.log, run: () => this.#check() });
  }

  /** Whether the lane's next copy must not be sent now. If so, this sees to it. */
  readonly holdsUp = (session: Session, queue: SendQueue): boolean => {
    if (!this.#isHeldUp(session, queue)) return false;
    if (!this.#isWatching) this.#loop.wake();
    return (this.#isWatching = true);
  };

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  #isHeldUp(session: Session, queue: SendQueue): boolean {
    const next = queue.local ? undefined : queue.nextUnsent();
    return next !== undefined && (!session.roster().hasAddress(queue.to) || this.#hasExpired(next));
  }

  #hasExpired({ letter: entry }: QueuedCopy): boolean {
    return ageOf(entry) > this.#context.limits().mailKeepMs;
  }

  async #check(): Promise<number | undefined> {
    const { session } = this.#context.link;
    await session?.refreshRoster();
    const heldUp = session ? this.#queues.all().filter((queue) => this.#isHeldUp(session, queue)) : [];
    this.#isWatching = heldUp.length > 0;
    if (!session || !this.#isWatching) return undefined;
    for (const queue of heldUp) {
      const isUnsent = ({ copy, inFlight }: QueuedCopy): boolean => copy.state === 'queued' && !inFlight;
      for (const slot of [...queue.slots()].filter(isUnsent)) {
        const reason = this.#whyGiveUp(session, queue, slot);
        if (!reason) continue;
        // An earlier try may have reached the hub, with only its answer lost.
        if ((await askHubAbout(session, this.#queues, queue, slot)).length > 0) this.#queues.markStored(slot);
        const copy = { id: slot.letter.id, from: queue.from, to: queue.to, origin: this.#context.host };
        if (isUnsent(slot)) this.#report(receiptFor(copy, 'failed', reason));
      }
      this.#queues.markBusy(queue);
    }
    return 250;
  }

  #whyGiveUp(session: Session, { to }: SendQueue, slot: QueuedCopy): string | undefined {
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
