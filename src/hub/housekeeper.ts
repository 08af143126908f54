import type { Parcel } from '../broker/mail-store.js';
import { copyIn } from '../broker/reading-mail.js';
import { recordIfReply } from '../broker/replies.js';
import type { Route } from '../broker/subjects.js';
import type { Session } from '../broker/team-link.js';
import { formatDuration } from '../core/duration.js';
import { type Receipt, receiptFor } from '../core/receipt.js';
import { allFinished } from '../platform/waiting.js';
import { AttachmentSweeper } from './attachment-sweeper.js';
import type { Returns } from './returns.js';

/** Long enough for a receipt that was overheard to have been stored. */
const SETTLING_MS = 1000;
const PARCELS_PER_SWEEP = 100;
export const SWEEP_EVERY_MS = 1000;

type Held = Route & { storedAtMs: number };

const keyOf = ({ to, origin, group }: Route): string => `${to}/${origin}/${group}`;

/**
 * Removes settled mail, and fails mail that has waited too long or whose recipient is gone.
 * It reads each parcel once, and again only when there is news of it. Its memory lasts one session.
 */
export class Housekeeper {
  readonly #session: Session;
  readonly #returns: Returns;
  readonly #attachments: AttachmentSweeper;
  /** Every parcel up to here is either held or removable. */
  #scanned = 0;
  /** In the order of their sequence numbers. */
  readonly #held = new Map<number, Held>();
  readonly #removable = new Set<number>();
  readonly #heardAt = new Map<string, number>();

  constructor(session: Session, returns: Returns) {
    this.#session = session;
    this.#returns = returns;
    this.#attachments = new AttachmentSweeper(session);
    session.receipts.overhearRoutes((route) => this.#heardAt.set(keyOf(route), performance.now()));
  }

  /** Returns whether there is more to do at once. */
  async sweep(): Promise<boolean> {
    const { mail, receipts } = this.#session;
    const startedAt = performance.now();
    for (const [sequence, held] of this.#held) {
      if (!this.#heardAt.has(keyOf(held)) && !this.#whyUndeliverable(held)) continue;
      const parcel = await mail.at(sequence);
      if (parcel) await this.#examine(parcel);
      else {
        this.#held.delete(sequence);
        this.#attachments.forget(sequence);
      }
    }
    for (const [key, at] of this.#heardAt) if (at < startedAt - SETTLING_MS) this.#heardAt.delete(key);
    const parcels: Parcel[] = [];
    for await (const parcel of mail.find({}, this.#scanned)) {
      // Most of the newest mail is about to be settled.
      if (Math.abs(Date.now() - parcel.storedAtMs) < SETTLING_MS) break;
      if (parcels.push(parcel) === PARCELS_PER_SWEEP) break;
    }
    // One round trip after another would fall behind a busy team, most of all in a cluster.
    const settled = await allFinished(parcels.map((parcel) => receipts.settledOn(parcel)));
    for (const [at, parcel] of parcels.entries()) {
      // Its asker may be between two gateways just now, and the mail gone by the time it is back.
      for (const envelope of parcel.envelopes) await recordIfReply(this.#session, parcel, envelope);
      await this.#examine(parcel, settled[at]);
      this.#scanned = parcel.sequence;
    }
    await this.#remove();
    await this.#returns.retry();
    if (parcels.length < PARCELS_PER_SWEEP) await this.#attachments.sweep();
    return parcels.length === PARCELS_PER_SWEEP;
  }

  async #examine(parcel: Parcel, known?: Map<string, Receipt>): Promise<void> {
    const { mail, receipts } = this.#session;
    const { sequence, envelopes, to, origin, group, storedAtMs } = parcel;
    const settled = known ?? (await receipts.settledOn(parcel));
    const unsettled = envelopes.filter(({ id }) => !settled.has(id));
    // A record that we cannot read may be from a newer release, so it too gets its full time.
    if (unsettled.length > 0 || envelopes.length === 0) {
      const reason = this.#whyUndeliverable(parcel);
      if (!reason) {
        this.#held.set(sequence, { to, origin, group, storedAtMs });
        this.#attachments.note(parcel, { isHeld: true });
        return;
      }
      const failures = unsettled.map((envelope) => receiptFor(copyIn(parcel, envelope), 'failed', reason));
      await receipts.store(failures);
      for (const failure of failures) settled.set(failure.id, failure);
    }
    // The receipt, then the notice, then the removal: a crash between them only repeats a step.
    for (const envelope of envelopes) {
      const receipt = settled.get(envelope.id);
      if (receipt?.state === 'failed') await this.#returns.giveBack(envelope, receipt);
    }
    await mail.removeBlobs(envelopes);
    this.#attachments.note(parcel, { isHeld: false });
    this.#held.delete(sequence);
    this.#removable.add(sequence);
  }

  #whyUndeliverable({ to, storedAtMs }: Held): string | undefined {
    const roster = this.#session.roster();
    const { mailKeepMs, unknownNameGraceMs } = roster.record.limits;
    const now = Date.now();
    if (now - storedAtMs > mailKeepMs) {
      return `It waited ${formatDuration(mailKeepMs)} for "${to}" and expired (limits.mailKeep)`;
    }
    if (roster.hasAddress(to)) return undefined;
    const goneAt = Math.max(storedAtMs, ...roster.formerHoldersOf(to).map(({ until }) => until));
    return now - goneAt > unknownNameGraceMs ? roster.whyNoRecipient(to) : undefined;
  }

  /** One purge takes all that is older than the oldest held parcel. The rest is removed by number. */
  async #remove(): Promise<void> {
    const { mail } = this.#session;
    const [oldestHeld = Infinity] = this.#held.keys();
    const removable = [...this.#removable].sort((a, b) => a - b);
    const lastOfRun = removable.findLast((sequence) => sequence < oldestHeld);
    if (lastOfRun !== undefined) await mail.removeUpTo(lastOfRun);
    for (let at = 0; at < removable.length; at += PARCELS_PER_SWEEP) {
      const some = removable.slice(at, at + PARCELS_PER_SWEEP);
      await allFinished(
        some.filter((sequence) => sequence > oldestHeld).map((sequence) => mail.remove(sequence)),
      );
      for (const sequence of some) this.#removable.delete(sequence);
    }
  }
}
