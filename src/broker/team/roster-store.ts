import { PostriderError } from '../../core/errors.js';
import { Roster, type RosterRecord, rosterSchema } from '../../core/team/roster.js';
import { validateStored } from '../../core/validate.js';
import type { Sign } from '../../identity/signatures.js';
import { type Connection, jsonIn } from '../connection/connection.js';
import { translated } from '../connection/nats-errors.js';
import { ROSTER_SUBJECT, STREAMS } from '../subjects.js';

export async function storeRoster(
  connection: Connection,
  record: RosterRecord,
  signAsHub: Sign,
): Promise<void> {
  await translated(() => connection.store(ROSTER_SUBJECT, record, signAsHub));
}

export async function fetchRoster(connection: Connection, hubKey: string): Promise<Roster> {
  const record = await connection.readLast(STREAMS.roster, ROSTER_SUBJECT);
  if (!record || !connection.isSignedBy(hubKey, record)) {
    throw new PostriderError('unreachable', "The hub has not published the team's roster yet");
  }
  return new Roster(validateStored(rosterSchema, jsonIn(record.data), 'The roster'));
}

/** Postrider uses no push consumers. A host could make one that overwrites the roster, and it would outlast that host. */
export function removePushingReaders({ manager }: Connection): Promise<void> {
  return translated(async () => {
    for await (const { name, config } of manager.consumers.list(STREAMS.mail))
      if (config.deliver_subject) await manager.consumers.delete(STREAMS.mail, name);
  });
}

/** Passes on each new roster. Some are missed, so the listener must also fetch. */
export function subscribeToRosters(
  connection: Connection,
  hubKey: string,
  listener: (roster: Roster) => void,
): void {
  connection.subscribe(ROSTER_SUBJECT, (record) => {
    const parsed = connection.isSignedBy(hubKey, record) && rosterSchema.safeParse(jsonIn(record.data));
    if (parsed && parsed.success) listener(new Roster(parsed.data));
  });
}
