import { PostriderError } from '../../core/errors.js';
import { groupOf } from '../../core/mail/message-id.js';
import { type CopyRef, type Receipt, receiptFieldsSchema, receiptFor } from '../../core/mail/receipt.js';
import type { Batch, StoredEnvelope } from './mail-store.js';
import type { Session } from '../connection/team-link.js';

export function copyIn(
  { to, origin, storedAtMs }: Batch,
  { id, from, kind, createdAt }: StoredEnvelope,
): CopyRef {
  // A time that no receipt may hold would make the whole record unreadable.
  const times = receiptFieldsSchema.shape.times.safeParse([Date.parse(createdAt), storedAtMs]).data;
  return { id, from, to, origin, isQuestion: kind === 'question' || undefined, times };
}

/** The receipt that refuses an envelope, if its origin may not speak for its sender. */
export async function refusalOf(
  session: Session,
  batch: Batch,
  envelope: StoredEnvelope,
): Promise<Receipt | undefined> {
  const { origin, storedAtMs } = batch;
  if (await session.rosterAllows((roster) => roster.maySend(origin, envelope.from, storedAtMs)))
    return undefined;
  const reason = `Host ${origin} may not send as "${envelope.from}": that agent lives elsewhere`;
  return receiptFor(copyIn(batch, envelope), 'failed', reason);
}

/** Whether the hub knows an earlier message on the same way to be settled, so that nothing should wait for it. */
export async function isSettledOnHub(
  session: Session,
  { to, origin }: Pick<Batch, 'to' | 'origin'>,
  id: string,
): Promise<boolean> {
  return (await session.receipts.settledOn({ to, origin, group: groupOf(id) })).has(id);
}

export const BODY_IS_GONE = 'Its body, which was stored apart for its size, is no longer on the hub';

/** Ends a reader's run. The next passes the copy over, until its relay has sent it again. */
export const bodyLost = ({ id }: Pick<CopyRef, 'id'>): PostriderError =>
  new PostriderError(
    'not_found',
    `The hub has lost the body of message ${id}, which its sender must send again`,
  );

/** Fetches parcels again for mail that had to wait and was not kept in memory. */
export class BatchFetcher {
  readonly #session: Session;
  /** Shared only while they are under way: a later retry must see whether the parcel has expired. */
  readonly #fetches = new Map<number, Promise<Batch | undefined>>();

  constructor(session: Session) {
    this.#session = session;
  }

  /** Undefined if the hub no longer holds it. */
  async envelopeAt(sequence: number, id: string): Promise<StoredEnvelope | undefined> {
    const fetch = this.#fetches.get(sequence) ?? this.#session.mail.at(sequence);
    this.#fetches.set(sequence, fetch);
    const batch = await fetch.finally(() => this.#fetches.delete(sequence));
    return batch?.envelopes.find((envelope) => envelope.id === id);
  }
}
