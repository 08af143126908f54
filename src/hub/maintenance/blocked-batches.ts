import { isSettledOnHub } from '../../broker/mail/reading-mail.js';
import type { MailRoute } from '../../broker/subjects.js';
import type { Session } from '../../broker/connection/team-link.js';
import { SECOND } from '../../core/text/duration.js';
import { groupOf } from '../../core/mail/message-id.js';

/** Far longer than a predecessor that is on its way takes to follow. */
const OVERDUE_MS = 10 * SECOND;

export interface ChainedBatch extends MailRoute {
  storedAtMs: number;
  /** What its first message must follow. Only a relay's mail names that. */
  previous: string | undefined;
  lastId: string | undefined;
}

async function isMissing(session: Session, batch: MailRoute, id: string): Promise<boolean> {
  // Mail first: it leaves the hub only after its receipt is there.
  for await (const { envelopes } of session.mail.find({ ...batch, group: groupOf(id) }))
    if (envelopes.some((envelope) => envelope.id === id)) return false;
  return !(await isSettledOnHub(session, batch, id));
}

/**
 * Batches that wait for one which a full store has refused, and may be taking the very room that it needs.
 * Their relay has its own copies, and sends them again in order.
 */
export async function* blockedBatches(
  session: Session,
  held: ReadonlyMap<number, ChainedBatch>,
): AsyncGenerator<number> {
  const lastIds = new Set([...held.values()].map(({ to, lastId }) => `${to}/${lastId ?? ''}`));
  const blocked = new Set<string>();
  for (const [sequence, batch] of held) {
    const { to, previous, lastId = '', storedAtMs } = batch;
    if (!previous) continue;
    const isOverdue = !lastIds.has(`${to}/${previous}`) && Date.now() - storedAtMs > OVERDUE_MS;
    if (!blocked.has(`${to}/${previous}`) && !(isOverdue && (await isMissing(session, batch, previous))))
      continue;
    blocked.add(`${to}/${lastId}`);
    yield sequence;
  }
}
