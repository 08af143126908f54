import { z } from 'zod';
import { headSchema, type Mail } from '../../core/mail/message.js';
import type { TeamEvent } from '../../core/monitoring/team-status.js';
import { nameSchema } from '../../core/team/names.js';
import { receiptFieldsSchema } from '../../core/mail/receipt.js';
import { eventOfReceipt, PREVIEW_CHARACTERS, sentEventOf } from '../../core/monitoring/team-events.js';
import { shortened } from '../../core/text/text.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { parsedIn, type SignedRecord } from '../connection/connection.js';
import type { MailStore } from './mail-store.js';
import type { ReceiptStore } from './receipt-store.js';
import {
  localSubject,
  mailSubject,
  namesIn,
  parseReceiptSubject,
  receiptSubject,
  type MailRoute,
} from '../subjects.js';
import { openSigned, type TeamContext } from '../connection/team-context.js';

const localSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  copies: z.array(headSchema.extend({ to: nameSchema, content: z.object({ body: z.string() }) })),
});
const summarySchema = z.object({
  receipts: z.array(receiptFieldsSchema.pick({ id: true, from: true, state: true, times: true })),
});
const COPIES_PER_RECORD = 64;
const REPLY_FIELD = Buffer.from('"replyTo":"');

/** A record as it was published. Most are never shown, so it is verified and parsed only when it is needed. */
export interface ObservedRecord {
  holds: 'mail' | 'local mail' | 'receipts';
  record: SignedRecord;
  observedAtMs: number;
}

/** A search of its bytes, so that other mail is never parsed for this. In a body, the quotes would be escaped. */
export function mayHoldReply({ holds, record: { data } }: ObservedRecord): boolean {
  return (
    holds !== 'receipts' && Buffer.from(data.buffer, data.byteOffset, data.byteLength).includes(REPLY_FIELD)
  );
}

/** What a record of receipts claims, unchecked. It is good for counting. */
export type RecordSummary = MailRoute & z.infer<typeof summarySchema>;

export function summarize({ subject, data }: SignedRecord): RecordSummary | undefined {
  const summary = parsedIn(summarySchema, data);
  return summary && { ...parseReceiptSubject(subject), ...summary };
}

/** The team's mail and receipts, for those who only watch. */
export class Traffic {
  readonly #context: TeamContext;
  readonly #stores: { mail: MailStore; receipts: ReceiptStore };

  constructor(context: TeamContext, stores: { mail: MailStore; receipts: ReceiptStore }) {
    this.#context = context;
    this.#stores = stores;
  }

  /** Mail between one host's agents does not pass the hub, so this is all that watchers see of it. */
  showLocal(local: { message: Mail; to: string }[]): void {
    const { connection, signer, sign } = this.#context;
    const copies = local.map(({ message: { id, from, kind, priority, createdAt, replyTo, content }, to }) => {
      const body = shortened(content.body, PREVIEW_CHARACTERS);
      return { id, from, to, kind, priority, createdAt, replyTo, content: { body } };
    });
    for (let at = 0; at < copies.length; at += COPIES_PER_RECORD) {
      const record = { version: FORMAT_VERSION, copies: copies.slice(at, at + COPIES_PER_RECORD) };
      connection.announce(localSubject(signer), record, sign);
    }
  }

  subscribe(listener: (observed: ObservedRecord) => void): void {
    const { connection } = this.#context;
    const as = (holds: ObservedRecord['holds']) => (record: SignedRecord) =>
      // The bytes are copied, since they are a view that would keep the whole socket buffer in memory.
      listener({ holds, record: { ...record, data: new Uint8Array(record.data) }, observedAtMs: Date.now() });
    connection.subscribeToStored(mailSubject({}), as('mail'));
    connection.subscribe(localSubject(), as('local mail'));
    connection.subscribe(receiptSubject({}), as('receipts'));
  }

  /** Leaves out whatever a recipient would reject as forged. */
  async eventsIn({ holds, record, observedAtMs }: ObservedRecord): Promise<TeamEvent[]> {
    if (holds === 'receipts') return (await this.#stores.receipts.receiptsIn(record)).map(eventOfReceipt);
    const { origin, copies } = await this.#copiesIn(holds, { ...record, storedAtMs: observedAtMs });
    const events: TeamEvent[] = [];
    for (const copy of copies)
      if (await this.#context.rosterAllows((roster) => roster.maySend(origin, copy.from, observedAtMs)))
        events.push(sentEventOf(copy, { to: copy.to, origin }));
    return events;
  }

  async #copiesIn(holds: ObservedRecord['holds'], record: SignedRecord & { storedAtMs: number }) {
    if (holds === 'mail') {
      const { to, origin, envelopes } = await this.#stores.mail.batchIn({ ...record, sequence: 0 });
      return { origin, copies: envelopes.map((envelope) => ({ ...envelope, to })) };
    }
    const [, origin = ''] = namesIn(record.subject);
    const opened = await openSigned(this.#context, record, { signer: origin, schema: localSchema });
    return { origin, copies: opened?.copies ?? [] };
  }
}
