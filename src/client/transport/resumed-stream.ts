import { backoffMs } from '../../core/text/duration.js';
import { isTransient } from '../../core/mail/limits.js';
import { pause } from '../../platform/async/abort.js';
import type { Channel } from './channel.js';
import type { Method } from './gateway-connection.js';

/** A stream's responses. Whenever it is cut, it is opened again with a fresh request. */
export async function* resumedStream<Request, Response>(
  channel: Channel,
  method: Method<Request, Response>,
  request: () => Request,
  { follow = true, signal }: { follow?: boolean; signal?: AbortSignal },
): AsyncGenerator<Response, void, undefined> {
  const reading = channel.scope(signal);
  // A stream that has been open waits out any outage, if it is to follow. One that never was has a wrong address.
  const state = { giveUpAt: performance.now() + channel.timeoutMs, failures: 0 };
  try {
    for (;;) {
      const attempt = channel.scope(reading.signal);
      try {
        const stream = await channel.stream(method, request(), attempt.signal);
        if (follow) stream.once('metadata', () => (state.giveUpAt = Infinity));
        for await (const response of stream as AsyncIterable<Response>) {
          reading.signal.throwIfAborted();
          yield response;
          state.failures = 0;
          state.giveUpAt = Math.max(state.giveUpAt, performance.now() + channel.timeoutMs);
        }
        return;
      } catch (cause) {
        const error = channel.errorFrom(cause, reading.signal);
        if (!isTransient(error) || performance.now() >= state.giveUpAt) throw error;
      } finally {
        attempt.end();
      }
      await pause(backoffMs(++state.failures, 50, 1000), reading.signal);
    }
  } finally {
    reading.end();
  }
}
