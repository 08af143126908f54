import { copyIn } from '../broker/reading-mail.js';
import type { Session } from '../broker/team-link.js';
import { PostriderError } from '../core/errors.js';
import { groupOf } from '../core/message-id.js';
import { type Receipt, receiptFor } from '../core/receipt.js';

/** Stores a `done` receipt for each of the agent's messages that the hub still holds. */
export async function acknowledge(session: Session, to: string, ids: string[]): Promise<void> {
  const unseen = new Set(ids);
  const receipts: Receipt[] = [];
  for (const group of new Set(ids.map(groupOf))) {
    for await (const parcel of session.mail.find({ to, group })) {
      const wanted = parcel.envelopes.filter(({ id }) => ids.includes(id));
      receipts.push(...wanted.map((envelope) => receiptFor(copyIn(parcel, envelope), 'done')));
      for (const { id } of wanted) unseen.delete(id);
    }
  }
  await session.receipts.store(receipts);
  // An earlier acknowledgement may have let the hub remove them.
  for (const group of new Set([...unseen].map(groupOf))) {
    for (const { id } of await session.receipts.find({ to, group })) unseen.delete(id);
  }
  const [unknown] = unseen;
  if (unknown) throw new PostriderError('not_found', `The hub has no message ${unknown} for "${to}"`);
}
