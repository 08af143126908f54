import { CAUGHT_UP } from '../../broker/reading/follow.js';
import { keepReading } from '../../broker/reading/keep-reading.js';
import type { Batch, StoredEnvelope } from '../../broker/mail/mail-store.js';
import { copyIn, refusalOf } from '../../broker/mail/reading-mail.js';
import type { Session } from '../../broker/connection/team-link.js';
import { MINUTE } from '../../core/text/duration.js';
import type { Mail } from '../../core/mail/message.js';
import { receiptFor } from '../../core/mail/receipt.js';
import type { Caller } from '../auth/served-teams.js';

const NONE_YET = '-';
/** Yesterday's request must not stop today's runners. */
const STALE_AFTER_MS = MINUTE;

export interface Attendee {
  agent: string;
  instance: string;
  /** The id of the last request that it knows of. */
  resumeToken: string | undefined;
  write: (news: { request?: Mail; resumeToken: string }) => Promise<void>;
}

interface Taking {
  envelope: StoredEnvelope;
  /** It was stored too long before this runner came. */
  isOld: boolean;
}

/** Returns the request, unless it is forged or stale. */
async function take(session: Session, batch: Batch, { envelope, isOld }: Taking): Promise<Mail | undefined> {
  const request = (await refusalOf(session, batch, envelope)) ? undefined : await session.mail.open(envelope);
  if (!request) return undefined;
  const isStale = isOld || (await session.requests.replies(request.id)).some(({ mail }) => !mail);
  if (!isStale) await session.presence.setShutdownRequest(batch.to, request);
  if (session.roster().agent(batch.to)?.type !== 'folder') {
    const reason = isStale ? `No runner of "${batch.to}" was online to shut down` : undefined;
    await session.receipts.store([receiptFor(copyIn(batch, envelope), isStale ? 'failed' : 'done', reason)]);
  }
  return isStale ? undefined : request;
}

const takings = new WeakMap<Session, Map<string, Promise<Mail | undefined>>>();

/** All of an agent's runners see a request at about the same time, and its records need storing only once. */
function takeOnce(session: Session, batch: Batch, taking: Taking): Promise<Mail | undefined> {
  const running = takings.get(session) ?? new Map<string, Promise<Mail | undefined>>();
  takings.set(session, running);
  const key = `${batch.sequence}/${taking.envelope.id}/${String(taking.isOld)}`;
  const taken = running.get(key) ?? take(session, batch, taking).finally(() => running.delete(key));
  running.set(key, taken);
  return taken;
}

/**
 * Gives one runner each request that its agent shut down. Whichever runner's feed sees a request first copies it
 * to the agent's record and settles the mail, so one that was cut off at the time still finds it.
 */
export async function feedShutdownRequests(
  caller: Caller,
  { agent, instance, resumeToken, write }: Attendee,
): Promise<void> {
  const { link, log, signal } = caller;
  let known = resumeToken ?? (await caller.session.presence.lastShutdownRequest(agent))?.id ?? NONE_YET;
  const staleBefore = resumeToken ? 0 : Date.now() - STALE_AFTER_MS;
  caller.attendance.add({ agent, instance, takesTasks: true }, signal);
  await write({ resumeToken: known });

  async function give(request: Mail | undefined): Promise<void> {
    if (!request || request.id === known) return;
    known = request.id;
    await write({ request, resumeToken: known });
  }

  async function read(session: Session, run: { signal: AbortSignal }): Promise<void> {
    let isLive = false;
    for await (const batch of session.mail.follow([agent], run)) {
      if (batch === CAUGHT_UP) {
        if (!isLive) await give(await session.presence.lastShutdownRequest(agent));
        isLive = true;
        continue;
      }
      for (const envelope of batch.envelopes.filter(({ kind }) => kind === 'shutdown_request')) {
        if (isLive || !(await session.receipts.settledOn(batch)).has(envelope.id))
          await give(await takeOnce(session, batch, { envelope, isOld: batch.storedAtMs < staleBefore }));
      }
    }
  }

  await keepReading({ link, log, until: signal, read });
  signal.throwIfAborted();
}
