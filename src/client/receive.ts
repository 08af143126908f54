import { backoffMs } from '../core/duration.js';
import { hasCode } from '../core/errors.js';
import { RecentIds } from '../core/recent-ids.js';
import { pause } from '../platform/waiting.js';
import type { Message__Output as WireMessage } from '../rpc/generated/postrider/v1/Message.js';
import type { ReceiveResponse__Output as ReceiveResponse } from '../rpc/generated/postrider/v1/ReceiveResponse.js';
import { mailService } from '../rpc/services.js';
import { isoOf, kindCodec } from '../rpc/wire-values.js';
import type { Channel } from './channel.js';
import { dataFromWire } from './fields.js';
import type { CallOptions, Message, ReceivedMessage, ReceiveOptions } from './types.js';

function fromWire(wire: WireMessage): Message {
  const { id, team, from, to, recipients, body, priority, replyTo } = wire;
  return {
    ...{ id, team, from, to, ...(recipients.length > 1 && { recipients }), body },
    ...{ kind: kindCodec.decode(wire.kind) ?? 'message', priority, createdAt: isoOf(wire.createdAt) },
    ...(replyTo && { replyTo }),
    ...dataFromWire(wire.dataJson),
  };
}

/** Streams an agent's mail, opening the stream again whenever it is cut, and yielding no message twice. */
export async function* receive(
  channel: Channel,
  { agent, follow = true, signal }: ReceiveOptions,
): AsyncGenerator<ReceivedMessage, void, undefined> {
  const yielded = new RecentIds();
  const acknowledged = new RecentIds();

  async function ack(id: string, options?: CallOptions): Promise<void> {
    acknowledged.add(id);
    await channel
      .call(mailService.Acknowledge, () => ({ ids: [id], agent }), options)
      .catch((error: unknown) => {
        // The hub has lost it. If its sender's relay sends it again, it is acknowledged then.
        if (!hasCode(error, 'not_found')) throw error;
      });
  }

  const reading = channel.scope(signal);
  // A stream that has been open waits out any outage, if it is to follow. One that never was has a wrong address.
  const state = { giveUpAt: performance.now() + channel.timeoutMs, failures: 0 };
  try {
    for (;;) {
      const attempt = channel.scope(reading.signal);
      try {
        const stream = await channel.stream(
          mailService.Receive,
          { agent, stopWhenEmpty: !follow },
          attempt.signal,
        );
        if (follow) stream.once('metadata', () => (state.giveUpAt = Infinity));
        for await (const { message } of stream as AsyncIterable<ReceiveResponse>) {
          reading.signal.throwIfAborted();
          if (!message) continue;
          const { id } = message;
          if (acknowledged.has(id)) await ack(id, { signal: reading.signal });
          if (yielded.has(id)) continue;
          yielded.add(id);
          const received = fromWire(message);
          // Not enumerable, so that the message stays plain data to spread, log and compare.
          yield Object.defineProperty(received, 'ack', { value: ack.bind(undefined, id) }) as ReceivedMessage;
          state.failures = 0;
          state.giveUpAt = Math.max(state.giveUpAt, performance.now() + channel.timeoutMs);
        }
        return;
      } catch (cause) {
        const error = channel.errorFrom(cause, reading.signal);
        if (error.code !== 'unreachable' || performance.now() >= state.giveUpAt) throw error;
      } finally {
        attempt.end();
      }
      await pause(backoffMs(++state.failures, 50, 1000), reading.signal);
    }
  } finally {
    reading.end();
  }
}
