import { CAUGHT_UP } from '../../broker/reading/follow.js';
import { keepReading } from '../../broker/reading/keep-reading.js';
import type { Batch, StoredEnvelope } from '../../broker/mail/mail-store.js';
import {
  BODY_IS_GONE,
  bodyLost,
  copyIn,
  isSettledOnHub,
  BatchFetcher,
  refusalOf,
} from '../../broker/mail/reading-mail.js';
import type { Session } from '../../broker/connection/team-link.js';
import { ArrivalOrder, type Ordered } from '../../core/mail/arrival-order.js';
import { SECOND } from '../../core/text/duration.js';
import { MIB } from '../../core/mail/limits.js';
import { ByteSemaphore } from '../../platform/async/byte-semaphore.js';
import { PostriderError } from '../../core/errors.js';
import type { Mail } from '../../core/mail/message.js';
import { type CopyRef, receiptFor } from '../../core/mail/receipt.js';
import { RecentIds } from '../../core/mail/recent-ids.js';
import { Scope, within } from '../../platform/async/abort.js';
import type { Caller } from '../auth/served-teams.js';

/** Each stream needs its own copy of a large body, so only a few are written at once in this whole process. */
const largeWrites = new ByteSemaphore(() => 16 * MIB);
/** A client that has stopped reading must not hold up the others' large messages. */
const SLOW_CLIENT_MS = 10 * SECOND;

interface Waiting extends CopyRef, Ordered {
  sequence: number;
}

type Write = (message: Mail, copy: CopyRef) => Promise<void>;

/** An agent's or a queue's unsettled mail, in order, with no message twice. The receipts are its only memory. */
export class MailFeed {
  readonly #to: string;
  readonly #write: Write;
  readonly #passed = new RecentIds();

  constructor(to: string, write: Write) {
    this.#to = to;
    this.#write = write;
  }

  /** A stream that follows outlasts outages of the store. One that is to end must say that it cannot. */
  async stream(
    { link, log, signal, session }: Caller,
    { stopWhenEmpty }: { stopWhenEmpty: boolean },
  ): Promise<void> {
    const stream = new Scope([signal, stopWhenEmpty ? session.signal : undefined]);
    const onEmpty = stopWhenEmpty ? stream.end : undefined;
    await within(stream, (until) =>
      keepReading({ link, log, until, read: (current, run) => this.read(current, run, onEmpty) }),
    );
    if (stream.signal.reason instanceof PostriderError) throw stream.signal.reason;
  }

  /** One run of a disposable reader. */
  async read(session: Session, run: Scope, onEmpty?: () => void): Promise<void> {
    const order = new ArrivalOrder<Waiting>((id) => this.#passed.has(id));
    const fetcher = new BatchFetcher(session);
    for await (const batch of session.mail.follow([this.#to], run)) {
      if (batch === CAUGHT_UP) {
        onEmpty?.();
        continue;
      }
      // A reader that starts afresh meets all that the hub has yet to remove.
      if (batch.envelopes.every(({ id }) => this.#passed.has(id))) continue;
      const settled = await session.receipts.settledOn(batch);
      for (const envelope of batch.envelopes) {
        if (settled.has(envelope.id)) this.#passed.add(envelope.id);
        if (!this.#passed.has(envelope.id) && (await session.mail.mustComeAgain(batch, envelope))) continue;
        for (const ready of order.admit(await this.#screen(session, batch, envelope))) {
          const stored =
            ready.id === envelope.id ? envelope : await fetcher.envelopeAt(ready.sequence, ready.id);
          // What waits behind a message that has left the hub must be put in order again.
          if (!stored || run.signal.aborted) return;
          await this.#send(session, ready, stored);
        }
      }
    }
  }

  async #screen(session: Session, batch: Batch, envelope: StoredEnvelope): Promise<Waiting> {
    const { id, previous } = envelope;
    const waiting = { ...copyIn(batch, envelope), sequence: batch.sequence };
    if (this.#passed.has(id)) return waiting;
    const refusal = await refusalOf(session, batch, envelope);
    if (refusal) {
      await session.receipts.store([refusal]);
      this.#passed.add(id);
    }
    const isFree =
      !previous || this.#passed.has(previous) || (await isSettledOnHub(session, batch, previous));
    return isFree ? waiting : { ...waiting, previous };
  }

  async #send(session: Session, copy: CopyRef, stored: StoredEnvelope): Promise<void> {
    const giveBack =
      'blob' in stored.content ? await largeWrites.acquire(stored.content.blob.bytes) : undefined;
    const patience = giveBack && setTimeout(giveBack, SLOW_CLIENT_MS);
    try {
      const message = await session.mail.open(stored);
      if (message) await this.#write(message, copy);
      else if (await session.mail.mustComeAgain(copy, stored)) throw bodyLost(copy);
      else await session.receipts.store([receiptFor(copy, 'failed', BODY_IS_GONE)]);
      this.#passed.add(copy.id);
    } finally {
      clearTimeout(patience);
      giveBack?.();
    }
  }
}
