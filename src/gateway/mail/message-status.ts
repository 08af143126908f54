import { PostriderError } from '../../core/errors.js';
import { groupOf } from '../../core/mail/message-id.js';
import type { Receipt } from '../../core/mail/receipt.js';
import { compareText } from '../../core/text/text.js';
import { type DeliveryState, hasReached, isPast } from '../../core/vocabulary.js';
import { Condition } from '../../platform/async/condition.js';
import { Scope, within } from '../../platform/async/abort.js';
import type { Caller } from '../auth/served-teams.js';

export interface Sighting {
  from: string;
  to: string;
  state: DeliveryState;
  at: string;
  reason?: string;
}

export interface StatusQuery {
  id: string;
  waitFor?: DeliveryState;
  waitMs: number;
}

/** The furthest sighting of each recipient's copy, by recipient. Never empty. */
export async function messageStatus(
  caller: Caller,
  { id, waitFor, waitMs }: StatusQuery,
): Promise<Sighting[]> {
  const { session, principal, signal } = caller;
  const group = groupOf(id);
  const furthest = new Map<string, Sighting>();
  const changes = new Condition();
  const see = (sighting: Sighting): void => {
    const known = furthest.get(sighting.to);
    if (!known || isPast(sighting.state, known.state)) furthest.set(sighting.to, sighting);
  };
  const seeReceipts = (receipts: Receipt[]): void => {
    for (const receipt of receipts) if (receipt.id === id) see(receipt);
    changes.notify();
  };
  const sightings = (): Sighting[] => [...furthest.values()].sort((a, b) => compareText(a.to, b.to));

  await within(new Scope([signal, session.signal], waitMs), async (waiting) => {
    // Listen before looking, and look at mail before receipts: in any other order something could slip between.
    if (waitFor) session.receipts.subscribeTo({ group }, seeReceipts, waiting);
    for await (const { to, storedAtMs, envelopes } of session.mail.find({ group })) {
      for (const { from, recipients = [], createdAt } of envelopes.filter((envelope) => envelope.id === id)) {
        for (const other of recipients) see({ from, to: other, state: 'queued', at: createdAt });
        see({ from, to, state: 'stored', at: new Date(storedAtMs).toISOString() });
      }
    }
    seeReceipts(await session.receipts.find({ group }));
    const concerns = ({ from, to }: Sighting): boolean =>
      principal.type === 'host' || [from, to].includes(principal.name);
    if (!sightings().some(concerns))
      throw new PostriderError('not_found', `The hub has no record of message ${id}`);
    if (!waitFor) return;
    const isThere = ({ state }: Sighting): boolean => state === 'failed' || hasReached(state, waitFor);
    await changes.until(() => sightings().every(isThere), waiting);
  });
  signal.throwIfAborted();
  session.signal.throwIfAborted();
  return sightings();
}
