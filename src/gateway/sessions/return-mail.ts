import type { Session } from '../../broker/connection/team-link.js';
import { copyIn } from '../../broker/mail/copies.js';
import { receiptFor } from '../../core/mail/receipt.js';

/**
 * Fails the mail that waits for released names, which the hub then returns to its senders. The hub's cleaner would
 * wait some seconds first, and another project that took the name meanwhile would get that mail.
 */
export async function failWaitingMail(session: Session, agents: string[]): Promise<void> {
  const { mail, receipts } = session;
  await session.refreshRoster();
  for (const to of agents) {
    for await (const batch of mail.find({ to })) {
      if (session.roster().hasAddress(to)) break;
      const reason = session.roster().whyNoRecipient(to);
      const settled = await receipts.settledOn(batch);
      const unsettled = batch.envelopes.filter(({ id }) => !settled.has(id));
      await receipts.store(
        unsettled.map((envelope) => receiptFor(copyIn(batch, envelope), 'failed', reason)),
      );
    }
  }
}
