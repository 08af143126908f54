import { isSettledOnHub } from '../broker/reading-mail.js';
import type { Route } from '../broker/subjects.js';
import type { Session } from '../broker/team-link.js';
import { SECOND } from '../core/duration.js';
import { groupOf } from '../core/message-id.js';

/** Far longer than a predecessor that is on its way takes to follow. */
const OVERDUE_MS = 10 * SECOND;

export interface ChainedParcel extends Route {
  storedAtMs: number;
  /** What its first message must follow. Only a relay's mail names that. */
  previous: string | undefined;
  lastId: string | undefined;
}

async function isMissing(session: Session, parcel: Route, id: string): Promise<boolean> {
  // Mail first: it leaves the hub only after its receipt is there.
  for await (const { envelopes } of session.mail.find({ ...parcel, group: groupOf(id) }))
    if (envelopes.some((envelope) => envelope.id === id)) return false;
  return !(await isSettledOnHub(session, parcel, id));
}

/**
 * Parcels that wait for one which a full store has refused, and may be taking the very room that it needs.
 * Their relay has its own copies, and sends them again in order.
 */
export async function* blockedParcels(
  session: Session,
  held: ReadonlyMap<number, ChainedParcel>,
): AsyncGenerator<number> {
  const lastIds = new Set([...held.values()].map(({ to, lastId }) => `${to}/${lastId ?? ''}`));
  const blocked = new Set<string>();
  for (const [sequence, parcel] of held) {
    const { to, previous, lastId = '', storedAtMs } = parcel;
    if (!previous) continue;
    const isOverdue = !lastIds.has(`${to}/${previous}`) && Date.now() - storedAtMs > OVERDUE_MS;
    if (!blocked.has(`${to}/${previous}`) && !(isOverdue && (await isMissing(session, parcel, previous))))
      continue;
    blocked.add(`${to}/${lastId}`);
    yield sequence;
  }
}
