import { isUnknown, lookUpMessage } from '../../broker/mail/message-state.js';
import type { MailRoute } from '../../broker/subjects.js';
import type { Session } from '../../broker/connection/team-link.js';
import { SECOND } from '../../core/text/duration.js';

/** Far longer than a predecessor that is on its way takes to follow. */
const OVERDUE_MS = 10 * SECOND;

export interface ChainedBatch extends MailRoute {
  storedAtMs: number;
  /** What its first message must follow. Only a relay's mail names that. */
  previous: string | undefined;
  lastId: string | undefined;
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
    const { to, origin, previous, lastId = '', storedAtMs } = batch;
    if (!previous) continue;
    const isOverdue = !lastIds.has(`${to}/${previous}`) && Date.now() - storedAtMs > OVERDUE_MS;
    const isBlocked =
      blocked.has(`${to}/${previous}`) ||
      (isOverdue && isUnknown(await lookUpMessage(session, previous, { to, origin })));
    if (!isBlocked) continue;
    blocked.add(`${to}/${lastId}`);
    yield sequence;
  }
}
