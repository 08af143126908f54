import { hasCode } from '../core/errors.js';
import { pause } from '../platform/async/abort.js';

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
