import { CAUGHT_UP } from '../../broker/reading/follow.js';
import { keepReading } from '../../broker/reading/keep-reading.js';
import type { Batch, StoredEnvelope } from '../../broker/mail/mail-store.js';
import { copyIn, refusalOf } from '../../broker/mail/copies.js';
import type { Session } from '../../broker/connection/team-link.js';
import { MINUTE } from '../../core/text/duration.js';
import type { Mail } from '../../core/mail/message.js';
import { receiptFor } from '../../core/mail/receipt.js';
import type { Caller } from '../auth/caller.js';

const NONE_YET = '-';
/** Yesterday's request must not stop today's runners. */
const STALE_AFTER_MS = MINUTE;

interface RunnerStream {
  agent: string;
  instance: string;
  codeQueue?: string;
  /** The id of the last request that it knows of. */
  resumeToken: string | undefined;
  write: (update: { request?: Mail; resumeToken: string }) => Promise<void>;
}

interface SeenRequest {
  envelope: StoredEnvelope;
  /** It was stored too long before this runner connected. */
  isOld: boolean;
}

/** Stores the request and its receipt. Returns the request, unless it is forged or stale. */
async function record(
  session: Session,
  batch: Batch,
  { envelope, isOld }: SeenRequest,
): Promise<Mail | undefined> {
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

/**
 * Streams to each runner the requests that its agent shut down. The first stream to see a request copies it to
 * the agent's record and settles the mail, so a runner that was disconnected at the time still finds it.
 */
export class ShutdownFeed {
  readonly #recording = new WeakMap<Session, Map<string, Promise<Mail | undefined>>>();

  async stream(
    caller: Caller,
    { agent, instance, codeQueue, resumeToken, write }: RunnerStream,
  ): Promise<void> {
    const { link, log, signal } = caller;
    let known = resumeToken ?? (await caller.session.presence.lastShutdownRequest(agent))?.id ?? NONE_YET;
    const staleBefore = resumeToken ? 0 : Date.now() - STALE_AFTER_MS;
    caller.presence.add({ agent, instance, codeQueue, takesTasks: true }, signal);
    await write({ resumeToken: known });

    async function pushIfNew(request: Mail | undefined): Promise<void> {
      if (!request || request.id === known) return;
      known = request.id;
      await write({ request, resumeToken: known });
    }

    const read = async (session: Session, run: { signal: AbortSignal }): Promise<void> => {
      let isLive = false;
      for await (const batch of session.mail.follow([agent], run)) {
        if (batch === CAUGHT_UP) {
          if (!isLive) await pushIfNew(await session.presence.lastShutdownRequest(agent));
          isLive = true;
          continue;
        }
        for (const envelope of batch.envelopes.filter(({ kind }) => kind === 'shutdown_request')) {
          if (isLive || !(await session.receipts.settledOn(batch)).has(envelope.id))
            await pushIfNew(
              await this.#recordOnce(session, batch, { envelope, isOld: batch.storedAtMs < staleBefore }),
            );
        }
      }
    };

    await keepReading({ link, log, until: signal, read });
    signal.throwIfAborted();
  }

  /** All of an agent's runners see a request at about the same time, and its records need storing only once. */
  #recordOnce(session: Session, batch: Batch, seen: SeenRequest): Promise<Mail | undefined> {
    const running = this.#recording.get(session) ?? new Map<string, Promise<Mail | undefined>>();
    this.#recording.set(session, running);
    const key = `${batch.sequence}/${seen.envelope.id}/${String(seen.isOld)}`;
    const recorded = running.get(key) ?? record(session, batch, seen).finally(() => running.delete(key));
    running.set(key, recorded);
    return recorded;
  }
}
