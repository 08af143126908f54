import type { z } from 'zod';
import { messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Roster } from '../../core/team/roster.js';
import { validateStored } from '../../core/validate.js';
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
  const skip = (cause: string): void => {
    log.warn({ subject: record.subject, cause }, 'Skipped a record on the hub');
  };
  const isSigned = (roster: Roster): boolean =>
    roster.signingKeysOf(signer, record.storedAtMs).some((key) => connection.isSignedBy(key, record));
  if (!(await context.rosterAllows(isSigned))) {
    skip(`It is not signed by ${signer}`);
    return undefined;
  }
  try {
    return validateStored(schema, jsonIn(record.data), 'The record');
  } catch (error) {
    skip(error instanceof SyntaxError ? 'It is not JSON' : messageOf(error));
    return undefined;
  }
}
