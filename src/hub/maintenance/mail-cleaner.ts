import { NOBODY, type Batch } from '../../broker/mail/mail-store.js';
import { copyIn } from '../../broker/mail/copies.js';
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
import { ReturnedMail } from './returned-mail.js';

/** Long enough for a receipt that was seen on the wire to have been stored. */
const SETTLING_MS = 1000;
const BATCHES_PER_RUN = 100;
const CHECK_EVERY_MS = 5000;
export const CLEAN_UP_EVERY_MS = 1000;

interface Held extends ChainedBatch {
  /** Its last examination failed, and is to be repeated in full. */
  hasFailed: boolean;
}

const keyOf = ({ to, origin, group }: MailRoute): string => `${to}/${origin}/${group}`;

/**
 * Removes settled mail, and fails mail that has waited too long or whose recipient is gone.
 * It reads each batch once, and again only when a receipt for it is seen or it cannot be delivered. Its state lasts one session.
 */
export class MailCleaner {
  readonly #session: Session;
  readonly #returns: ReturnedMail;
  readonly #blobs: BlobCleaner;
  /** Every batch up to here is either held or removable. */
  #scanned = 0;
  /** In the order of their sequence numbers. */
  readonly #held = new Map<number, Held>();
  readonly #removable = new Set<number>();
  readonly #receiptSeenAt = new Map<string, number>();
  #nextCheckAt = 0;

  constructor(session: Session, returnsFolder: string) {
    this.#session = session;
    this.#returns = new ReturnedMail(session, returnsFolder);
    this.#blobs = new BlobCleaner(session);
    session.receipts.subscribeToRoutes((route) => this.#receiptSeenAt.set(keyOf(route), performance.now()));
    onAbort(session.signal, () => session.log.problems.delete(this));
  }

  /** Returns whether there is more to do at once. A failed batch or step holds up no other: its error is thrown at the end. */
  async cleanUp(): Promise<boolean> {
    const errors: unknown[] = [];
    const attempt = <T>(step: Promise<T>): Promise<T | undefined> =>
      step.catch((error: unknown) => {
        this.#session.signal.throwIfAborted();
        errors.push(error);
        return undefined;
      });
    const startedAt = performance.now();
    for (const [sequence, held] of this.#held) {
      if (held.hasFailed || this.#receiptSeenAt.has(keyOf(held)) || this.#whyUndeliverable(held))
        await attempt(this.#reexamine(sequence, held));
    }
    for (const [key, at] of this.#receiptSeenAt)
      if (at < startedAt - SETTLING_MS) this.#receiptSeenAt.delete(key);
    let hasMore: boolean | undefined;
    do {
      hasMore = await attempt(this.#examineNew(attempt));
      // Bodies first: after a crash, only its batch says that a body is settled.
      await attempt(this.#blobs.removeSettledBodies());
      await attempt(this.#remove());
      // A run that throws is followed by a pause, so it must not leave a backlog for the next.
    } while (hasMore && errors.length > 0 && performance.now() - startedAt < 10 * CLEAN_UP_EVERY_MS);
    if (this.#held.size > 0 && startedAt >= this.#nextCheckAt) {
      this.#nextCheckAt = startedAt + CHECK_EVERY_MS;
      await attempt(this.#unblock());
      await attempt(this.#forgetUnreadableThatAreGone());
    }
    if (hasMore === false) await attempt(this.#blobs.cleanUp());
    await attempt(this.#returns.retry());
    this.#reportUnreadable();
    if (errors.length > 0) throw errors[0];
    return hasMore === true;
  }

  async #reexamine(sequence: number, held: Held): Promise<void> {
    const isRepeat = held.hasFailed;
    held.hasFailed = true;
    const batch = await this.#session.mail.at(sequence);
    if (batch) return this.#examine(batch, { recordsReplies: isRepeat });
    this.#forget(sequence);
  }

  /** Returns whether more new batches are waiting. */
  async #examineNew(attempt: (step: Promise<void>) => Promise<unknown>): Promise<boolean> {
    const { mail, receipts } = this.#session;
    const batches: Batch[] = [];
    for await (const batch of mail.find({}, this.#scanned)) {
      // Most of the newest mail is about to be settled.
      if (Math.abs(Date.now() - batch.storedAtMs) < SETTLING_MS) break;
      if (batches.push(batch) === BATCHES_PER_RUN) break;
    }
    // One round trip after another would fall behind a busy team, most of all in a cluster.
    const settled = await Promise.all(
      batches.map((batch) => receipts.settledOn(batch).catch(() => undefined)),
    );
    for (const [at, batch] of batches.entries()) {
      await attempt(this.#examine(batch, { recordsReplies: true, known: settled[at] }));
      this.#scanned = batch.sequence;
    }
    return batches.length === BATCHES_PER_RUN;
  }

  async #examine(
    batch: Batch,
    { recordsReplies, known }: { recordsReplies: boolean; known?: Map<string, Receipt> },
  ): Promise<void> {
    const { receipts } = this.#session;
    const { sequence, envelopes, to, origin, group, storedAtMs } = batch;
    const chain = { previous: envelopes[0]?.previous, lastId: envelopes.at(-1)?.id };
    // Held from the start, so that a failure leaves it and its blobs where they are.
    const held = { to, origin, group, storedAtMs, ...chain, hasFailed: true };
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
        held.hasFailed = false;
        return;
      }
      const failures = unsettled.map((envelope) => receiptFor(copyIn(batch, envelope), 'failed', reason));
      await receipts.store(failures);
      for (const failure of failures) settled.set(failure.id, failure);
    }
    // The receipt, then the notice, then the removal: a crash between them only repeats a step.
    for (const envelope of envelopes) {
      const receipt = settled.get(envelope.id);
      if (receipt?.state === 'failed') await this.#returns.returnToSender(envelope, receipt);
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

  /** An unreadable batch gets no receipt, so this asks the store. One that is still there is enough to keep the problem open. */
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

  /** What a revoked host stored too late is skipped on purpose, and is no problem. */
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

  /** One purge takes all that is older than the oldest held batch. The rest is removed by number. */
  async #remove(): Promise<void> {
    const { mail } = this.#session;
    const [oldestHeld = Infinity] = this.#held.keys();
    const removable = [...this.#removable].sort((a, b) => a - b);
    const lastOfRun = removable.findLast((sequence) => sequence < oldestHeld);
    if (lastOfRun !== undefined) await mail.removeUpTo(lastOfRun);
    for (let at = 0; at < removable.length; at += BATCHES_PER_RUN) {
      const some = removable.slice(at, at + BATCHES_PER_RUN);
      await allFinished(
        some.filter((sequence) => sequence > oldestHeld).map((sequence) => mail.remove(sequence)),
      );
      for (const sequence of some) this.#removable.delete(sequence);
    }
  }
}
