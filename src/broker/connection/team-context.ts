import type { z } from 'zod';
import { translated } from './nats-errors.js';
import { messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Roster } from '../../core/team/roster.js';
import { FORMAT_VERSION, validateStored } from '../../core/validate.js';
import type { Sign } from '../../identity/signatures.js';
import { type Connection, jsonIn, type SignedRecord } from './connection.js';

/** What each of a team's stores works with. */
export interface TeamContext {
  connection: Connection;
  /** The host's name, or the gateway's. */
  signer: string;
  sign: Sign;
  log: Logger;
  /** The newest roster seen. */
  roster(): Roster;
  /** Whether the roster allows something. Before saying no, it asks the hub for the newest roster. */
  rosterAllows(test: (roster: Roster) => boolean): Promise<boolean>;
}

/** The content of a record if `signer` really signed it. Anything else is logged and skipped. */
export async function openSigned<T>(
  context: TeamContext,
  record: SignedRecord & { storedAtMs?: number },
  { signer, schema }: { signer: string; schema: z.ZodType<T> },
): Promise<T | undefined> {
  const { connection, log } = context;
  const isSigned = (roster: Roster): boolean =>
    roster.signingKeysOf(signer, record.storedAtMs).some((key) => connection.isSignedBy(key, record));
  let cause = `It is not signed by ${signer}`;
  if (await context.rosterAllows(isSigned)) {
    try {
      return validateStored(schema, jsonIn(record.data), 'The record');
    } catch (error) {
      cause = error instanceof SyntaxError ? 'It is not JSON' : messageOf(error);
    }
  }
  log.warn({ subject: record.subject, cause }, 'Skipped a record on the hub');
  return undefined;
}

/** Stores the fields with the format's version. */
export async function storeSigned(context: TeamContext, subject: string, fields = {}): Promise<void> {
  const { connection, sign } = context;
  await translated(() => connection.store(subject, { version: FORMAT_VERSION, ...fields }, sign));
}
