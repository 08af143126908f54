import { NOBODY, type Batch } from '../../broker/mail/mail-store.js';
import { copyIn } from '../../broker/mail/reading-mail.js';
import { recordIfReply } from '../../broker/mail/replies.js';
import { type MailRoute, STREAMS } from '../../broker/subjects.js';
import type { Session } from '../../broker/connection/team-link.js';
import { formatDuration } from '../../core/text/duration.js';
import { GATEWAY } from '../../core/team/names.js';
import { type Receipt, receiptFor } from '../../core/mail/receipt.js';
import { counted } from '../../core/text/text.js';
import { allFinished } from '../../platform/async/promises.js';
import { onAbort } from '../../platform/async/abort.js';
import { BlobCleaner } from './blob-cleaner.js';
import { blockedBatches, type ChainedBatch } from './blocked-batches.js';
import type { ReturnedMail } from './returned-mail.js';

/** Long enough for a receipt that was overheard to have been stored. */
const SETTLING_MS = 1000;
const BATCHES_PER_SWEEP = 100;
const CHECK_EVERY_MS = 5000;
export const SWEEP_EVERY_MS = 1000;

interface Held extends ChainedBatch {
  /** Its last examination failed, and is to be repeated in full. */
  hasFault: boolean;
}

const keyOf = ({ to, origin, group }: MailRoute): string => `${to}/${origin}/${group}`;

/**
 * Removes settled mail, and fails mail that has waited too long or whose recipient is gone.
 * It reads each parcel once, and again only when there is news of it. Its memory lasts one session.
 */
export class MailCleaner {
  readonly #session: Session;
  readonly #returns: ReturnedMail;
  readonly #blobs: BlobCleaner;
  /** Every parcel up to here is either held or removable. */
  #scanned = 0;
  /** In the order of their sequence numbers. */
  readonly #held = new Map<number, Held>();
  readonly #removable = new Set<number>();
  readonly #heardAt = new Map<string, number>();
  #nextCheckAt = 0;

  constructor(session: Session, returns: ReturnedMail) {
    this.#session = session;
    this.#returns = returns;
    this.#blobs = new BlobCleaner(session);
    session.receipts.subscribeToRoutes((route) => this.#heardAt.set(keyOf(route), performance.now()));
    onAbort(session.signal, () => session.log.problems.delete(this));
  }

  /** Returns whether there is more to do at once. A parcel or a step that fails holds up no other, and is thrown last. */
  async sweep(): Promise<boolean> {
    const faults: unknown[] = [];
    const attempt = <T>(step: Promise<T>): Promise<T | undefined> =>
      step.catch((error: unknown) => {
        this.#session.signal.throwIfAborted();
        faults.push(error);
        return undefined;
      });
    const startedAt = performance.now();
    for (const [sequence, held] of this.#held) {
      if (held.hasFault || this.#heardAt.has(keyOf(held)) || this.#whyUndeliverable(held))
        await attempt(this.#reexamine(sequence, held));
    }
    for (const [key, at] of this.#heardAt) if (at < startedAt - SETTLING_MS) this.#heardAt.delete(key);
    let hasMore: boolean | undefined;
    do {
      hasMore = await attempt(this.#examineNew(attempt));
      // Bodies first: after a crash, only its parcel says that a body is settled.
      await attempt(this.#blobs.removeSettledBodies());
      await attempt(this.#remove());
      // A sweep that throws is followed by a pause, so it must not leave a backlog for the next.
    } while (hasMore && faults.length > 0 && performance.now() - startedAt < 10 * SWEEP_EVERY_MS);
    if (this.#held.size > 0 && startedAt >= this.#nextCheckAt) {
      this.#nextCheckAt = startedAt + CHECK_EVERY_MS;
      await attempt(this.#unblock());
      await attempt(this.#forgetUnreadableThatAreGone());
    }
    if (hasMore === false) await attempt(this.#blobs.sweep());
    await attempt(this.#returns.retry());
    this.#reportUnreadable();
    if (faults.length > 0) throw faults[0];
    return hasMore === true;
  }

  async #reexamine(sequence: number, held: Held): Promise<void> {
    const isRepeat = held.hasFault;
    held.hasFault = true;
    const batch = await this.#session.mail.at(sequence);
    if (batch) return this.#examine(batch, { recordsReplies: isRepeat });
    this.#forget(sequence);
  }

  /** Returns whether it has left any. */
  async #examineNew(attempt: (step: Promise<void>) => Promise<unknown>): Promise<boolean> {
    const { mail, receipts } = this.#session;
    const batches: Batch[] = [];
    for await (const batch of mail.find({}, this.#scanned)) {
      // Most of the newest mail is about to be settled.
      if (Math.abs(Date.now() - batch.storedAtMs) < SETTLING_MS) break;
      if (batches.push(batch) === BATCHES_PER_SWEEP) break;
    }
    // One round trip after another would fall behind a busy team, most of all in a cluster.
    const settled = await Promise.all(
      batches.map((batch) => receipts.settledOn(batch).catch(() => undefined)),
    );
    for (const [at, batch] of batches.entries()) {
      await attempt(this.#examine(batch, { recordsReplies: true, known: settled[at] }));
      this.#scanned = batch.sequence;
    }
    return batches.length === BATCHES_PER_SWEEP;
  }

  async #examine(
    batch: Batch,
    { recordsReplies, known }: { recordsReplies: boolean; known?: Map<string, Receipt> },
  ): Promise<void> {
    const { receipts } = this.#session;
    const { sequence, envelopes, to, origin, group, storedAtMs } = batch;
    const chain = { previous: envelopes[0]?.previous, lastId: envelopes.at(-1)?.id };
    // Held from the start, so that a failure leaves it and its blobs where they are.
    const held = { to, origin, group, storedAtMs, ...chain, hasFault: true };
    this.#held.set(sequence, held);
    this.#blobs.note(batch, { isHeld: true });
    // Its asker may be between two gateways just now, and the mail gone by the time it is back.
    if (recordsReplies) for (const envelope of envelopes) await recordIfReply(this.#session, batch, envelope);
    const settled = known ?? (await receipts.settledOn(batch));
    const unsettled = envelopes.filter(({ id }) => !settled.has(id));
    // A record that we cannot read may be from a newer release, so it too gets its full time.
    if (unsettled.length > 0 || envelopes.length === 0) {
      const reason = this.#whyUndeliverable(batch);
      if (!reason) {
        held.hasFault = false;
        return;
      }
      const failures = unsettled.map((envelope) => receiptFor(copyIn(batch, envelope), 'failed', reason));
      await receipts.store(failures);
      for (const failure of failures) settled.set(failure.id, failure);
    }
    // The receipt, then the notice, then the removal: a crash between them only repeats a step.
    for (const envelope of envelopes) {
      const receipt = settled.get(envelope.id);
      if (receipt?.state === 'failed') await this.#returns.giveBack(envelope, receipt);
    }
    this.#blobs.note(batch, { isHeld: false });
    this.#held.delete(sequence);
    this.#removable.add(sequence);
  }

  async #unblock(): Promise<void> {
    if (!(await this.#session.mail.isNearlyFull())) return;
    for await (const sequence of blockedBatches(this.#session, this.#held)) {
      await this.#session.mail.remove(sequence);
      this.#forget(sequence);
    }
  }

  /** No receipt tells of such a parcel. One that is still there is enough to keep the problem. */
  async #forgetUnreadableThatAreGone(): Promise<void> {
    for (const [sequence] of this.#unreadable()) {
      if (await this.#session.connection.read(STREAMS.mail, { seq: sequence })) return;
      this.#forget(sequence);
    }
  }

  #forget(sequence: number): void {
    this.#held.delete(sequence);
    this.#blobs.forget(sequence);
  }

  /** What a revoked host stored too late is meant to be passed over. */
  #unreadable(): [number, Held][] {
    const roster = this.#session.roster();
    return [...this.#held].filter(
      ([, { lastId, to, origin }]) => !lastId && to !== NOBODY && roster.signingKeysOf(origin).length > 0,
    );
  }

  #reportUnreadable(): void {
    const unreadable = this.#unreadable();
    const first = unreadable[0]?.[1];
    const problems = this.#session.log.problems;
    if (!first || this.#session.signal.aborted) return void problems.delete(this);
    const origin = first.origin === GATEWAY ? 'a gateway' : `host ${first.origin}`;
    problems.set(this, {
      code: 'record_unreadable',
      subject: first.to,
      text: `The hub holds ${counted(unreadable.length, 'record')} of mail that cannot be read or verified, the first from ${origin} for ${first.to}. Readers pass over such records`,
      fix: `Upgrade the hub if ${origin} runs a newer release, or revoke a host that forges mail. The hub's log has the cause`,
      since: new Date(first.storedAtMs).toISOString(),
    });
  }

  #whyUndeliverable({ to, storedAtMs }: Pick<Held, 'to' | 'storedAtMs'>): string | undefined {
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
    for (let at = 0; at < removable.length; at += BATCHES_PER_SWEEP) {
      const some = removable.slice(at, at + BATCHES_PER_SWEEP);
      await allFinished(
        some.filter((sequence) => sequence > oldestHeld).map((sequence) => mail.remove(sequence)),
      );
      for (const sequence of some) this.#removable.delete(sequence);
    }
  }
}
