import { hasCode, hasReason, messageOf, PostriderError } from '../core/errors.js';
import { pause } from '../platform/async/abort.js';

/** Names the cause if the gateway lacks a call. `what` completes "too old to". */
export function ifHubKnows<T>(what: string, call: Promise<T>): Promise<T> {
  return call.catch((cause: unknown) => {
    if (!hasCode(cause, 'unsupported') || hasReason(cause, 'hub_too_old')) throw cause;
    const text = `The hub is too old to ${what}: upgrade Postrider on every hub and gateway, and restart them`;
    throw new PostriderError('unsupported', text, { reason: 'hub_too_old', cause });
  });
}

/** A store that is full may never have room for these outputs, so that is a reason to give up, and no outage. */
export async function uploadThroughOutage<T>(
  upload: () => Promise<T>,
  signal: AbortSignal,
): Promise<{ outputs?: T; whyUnsent?: string }> {
  function unlessFull(error: unknown): never {
    throw hasReason(error, 'store_full') ? new Error(error.message) : error;
  }
  try {
    return { outputs: await retryThroughOutage(() => upload().catch(unlessFull), signal) };
  } catch (error) {
    signal.throwIfAborted();
    return { whyUnsent: messageOf(error) };
  }
}

/** Retries for as long as the outage lasts. A call that succeeds counts, even if the signal is aborted meanwhile. */
export async function retryThroughOutage<T>(call: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (signal.aborted || !hasCode(error, 'unreachable', 'exhausted')) throw error;
      await pause(500, signal);
    }
  }
}
