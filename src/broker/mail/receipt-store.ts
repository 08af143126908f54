import { z } from 'zod';
import { groupOf } from '../../core/mail/message-id.js';
import { furthestById, type Receipt, receiptFieldsSchema } from '../../core/mail/receipt.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { allFinished } from '../../platform/async/promises.js';
import type { SignedRecord } from '../connection/connection.js';
import { translated } from '../connection/nats-errors.js';
import { parseReceiptSubject, receiptSubject, type MailRoute, STREAMS } from '../subjects.js';
import { openSigned, type TeamContext } from '../connection/team-context.js';

const recordSchema = z.object({ version: z.literal(FORMAT_VERSION), receipts: z.array(receiptFieldsSchema) });

export class ReceiptStore {
  readonly #context: TeamContext;

  constructor(context: TeamContext) {
    this.#context = context;
  }

  /** Stores one record for each route among the receipts. */
  async store(receipts: Receipt[]): Promise<void> {
    const { connection, signer, sign } = this.#context;
    const records = new Map<string, z.infer<typeof recordSchema>>();
    for (const { origin, to, id, from, state, at, reason, isQuestion, times } of receipts) {
      const subject = receiptSubject({ origin, to, group: groupOf(id) }, signer);
      const record = records.get(subject) ?? { version: FORMAT_VERSION, receipts: [] };
      record.receipts.push({ id, from, state, at, reason, isQuestion, times });
      records.set(subject, record);
    }
    await translated(() =>
      allFinished([...records].map(([at, record]) => connection.store(at, record, sign))),
    );
  }

  async find(route: Partial<MailRoute>): Promise<Receipt[]> {
    const receipts: Receipt[] = [];
    for await (const record of this.#context.connection.scan(STREAMS.receipts, receiptSubject(route))) {
      receipts.push(...(await this.receiptsIn(record)));
    }
    return receipts;
  }

  /** The furthest receipt of each settled copy on a route, by message id. */
  async settledOn({ to, origin, group }: MailRoute): Promise<Map<string, Receipt>> {
    return furthestById(await this.find({ to, origin, group }));
  }

  /** Passes on receipts as they are published. Some are missed, so the listener must also `find`. */
  subscribe(route: Partial<MailRoute>, listener: (receipts: Receipt[]) => void, until?: AbortSignal): void {
    const onRecord = (record: SignedRecord): void => {
      this.receiptsIn(record).then(listener, () => undefined);
    };
    this.#context.connection.subscribeIncludingHosts(receiptSubject(route), onRecord, until);
  }

  /** Like `subscribe`, but cheap and unverified: it only says which route has new receipts. */
  subscribeToRoutes(listener: (route: MailRoute) => void): void {
    const { connection } = this.#context;
    connection.subscribe(receiptSubject({}), ({ subject }) => listener(parseReceiptSubject(subject)));
  }

  /** None if the record is forged or unreadable. */
  async receiptsIn(record: SignedRecord): Promise<Receipt[]> {
    const { origin, group, to, reporter } = parseReceiptSubject(record.subject);
    const opened = await openSigned(this.#context, record, { signer: reporter, schema: recordSchema });
    // A host reports on its own agents' mail, and on mail that it gave up sending.
    const entitled =
      reporter === origin || (await this.#context.rosterAllows((r) => r.mayReport(reporter, to)));
    if (!opened || !entitled) return [];
    return opened.receipts
      .filter(({ id }) => groupOf(id) === group)
      .map((fields) => ({ ...fields, origin, to, reporter }));
  }
}
