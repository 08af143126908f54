import { backoffMs } from '../../core/text/duration.js';
import { hasReason, messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { pause, Scope } from '../../platform/async/abort.js';
import type { Session, TeamLink } from '../connection/team-link.js';

interface ReadOptions {
  link: TeamLink;
  log: Logger;
  until: AbortSignal;
  /** Keeps trying when the hub has no room for another reader. Otherwise that is thrown, so that the client learns of it. */
  waitsForRoom?: boolean;
  /** One run of the reader. It ends, or may end itself, through its scope. */
  read: (session: Session, run: Scope) => Promise<void>;
}

/** Restarts a reader whenever it ends, fails or loses its connection. */
export async function keepReading({ link, log, until, read, waitsForRoom }: ReadOptions): Promise<void> {
  let failures = 0;
  let lastCause = '';
  while (!until.aborted) {
    const session = await link.whenConnected(until);
    if (!session) return;
    const run = new Scope([until, session.signal]);
    const startedAt = performance.now();
    try {
      await read(session, run);
    } catch (error) {
      if (!waitsForRoom && hasReason(error, 'too_many_readers')) throw error;
      const cause = messageOf(error);
      if (!run.signal.aborted && (failures === 0 || cause !== lastCause))
        log.warn({ cause }, 'Starting a reader afresh');
      lastCause = cause;
    } finally {
      run.end();
    }
    failures = performance.now() - startedAt > 5000 ? 0 : failures + 1;
    await pause(backoffMs(failures, 10, 500), until);
  }
}
