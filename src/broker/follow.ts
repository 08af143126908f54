import { randomUUID } from 'node:crypto';
import {
  AckPolicy,
  type Consumer,
  type ConsumerConfig,
  type ConsumerInfo,
  DeliverPolicy,
  type JsMsg,
} from '@nats-io/jetstream';
import { nanos } from '@nats-io/transport-node';
import { messageOf, PostriderError } from '../core/errors.js';
import { MIB } from '../core/limits.js';
import { aborted, onAbort, Scope, within } from '../platform/waiting.js';
import { type Connection, signatureIn, type StoredRecord } from './connection.js';
import { translated } from './nats-errors.js';
import { MAX_PAYLOAD } from './server-config.js';

/** Stands between records whenever everything stored so far has been given. */
export const CAUGHT_UP = Symbol('caught up');

// Pings and heartbeats queue behind records, so a fetch must cross a slow link well within their time.
const FETCH_BYTES = MIB;
const FETCH_MS = 10_000;
/** Silence is the only sign that the server of a reader has died, while the others live. */
const CLUSTER_FETCH_MS = 6000;
const BRIEF_FETCH_MS = 1000;

export interface Following {
  signal: AbortSignal;
  /** For a reader beside the store that ends at `CAUGHT_UP`, which may take an empty fetch to find. */
  brief?: boolean;
}

/** A cluster may put a consumer on a server that has just died, and then never answers. So it is asked again meanwhile. */
async function addConsumer(
  connection: Connection,
  stream: string,
  config: Partial<ConsumerConfig>,
): Promise<ConsumerInfo> {
  const { consumers } = connection.manager;
  const asked = new Map<string, Promise<ConsumerInfo>>();
  let info: ConsumerInfo | undefined;
  try {
    while (!info) {
      const name = randomUUID();
      asked.set(
        name,
        translated(() => consumers.add(stream, { ...config, name })),
      );
      const patienceMs = connection.isClustered ? Math.min(400 * asked.size, 1000) : Infinity;
      info = await within(new Scope([], patienceMs), (patience) =>
        Promise.race([...asked.values(), aborted(patience).then(() => undefined)]),
      );
    }
    return info;
  } finally {
    for (const name of asked.keys())
      if (info && name !== info.name) consumers.delete(stream, name).catch(() => undefined);
  }
}

async function* fetchOnce(
  consumer: Consumer,
  { signal, expires }: { signal: AbortSignal; expires: number },
  bytes = FETCH_BYTES,
): AsyncGenerator<JsMsg> {
  const batch = await translated(() =>
    consumer.fetch({ expires, idle_heartbeat: expires / 2, max_bytes: bytes }),
  );
  const detach = onAbort(signal, () => batch.stop());
  try {
    yield* batch;
  } catch (cause) {
    // That is how a fetch says that it is full.
    if (!/exceeds maxbytes|batch completed/i.test(messageOf(cause))) {
      throw new PostriderError('unreachable', `The reader was lost: ${messageOf(cause)}`, { cause });
    }
    if (batch.getReceived() === 0 && bytes <= MAX_PAYLOAD)
      yield* fetchOnce(consumer, { signal, expires }, MAX_PAYLOAD + MIB);
  } finally {
    detach();
    batch.stop();
  }
}

/**
 * Every matching record from the stream's start or `after`, then new ones as they come, fetched no faster than they are taken.
 * It ends when the signal is aborted, and throws on any doubt: a lost consumer, missed heartbeats or a gap.
 * Redelivery would reorder, so nothing is acknowledged or resumed. Start another instead.
 */
export async function* follow(
  connection: Connection,
  { stream, filters, after }: { stream: string; filters: string[]; after?: number },
  { signal, brief }: Following,
): AsyncGenerator<StoredRecord | typeof CAUGHT_UP> {
  const { jetstream, isClustered } = connection;
  const expires = brief ? BRIEF_FETCH_MS : isClustered ? CLUSTER_FETCH_MS : FETCH_MS;
  const info = await addConsumer(connection, stream, {
    ...(filters.length === 1 ? { filter_subject: filters[0] } : { filter_subjects: filters }),
    ...(after
      ? { deliver_policy: DeliverPolicy.StartSequence, opt_start_seq: after + 1 }
      : { deliver_policy: DeliverPolicy.All }),
    ack_policy: AckPolicy.None,
    mem_storage: true,
    num_replicas: 1,
    inactive_threshold: nanos(30_000),
  });
  const consumer = jetstream.consumers.getConsumerFromInfo(info);
  let given = 0;
  let behind = info.num_pending > 0;
  try {
    if (!behind) yield CAUGHT_UP;
    while (!signal.aborted) {
      const givenBefore = given;
      for await (const message of fetchOnce(consumer, { signal, expires })) {
        if (signal.aborted as boolean) return;
        const { deliverySequence, streamSequence, pending, timestampNanos } = message.info;
        if (deliverySequence !== ++given)
          throw new PostriderError('unreachable', 'The reader missed a record');
        const { subject, data, headers } = message;
        const storedAtMs = Math.floor(timestampNanos / 1e6);
        yield { subject, data, signature: signatureIn(headers), sequence: streamSequence, storedAtMs };
        behind = pending > 0;
        if (!behind) yield CAUGHT_UP;
      }
      // The records that were pending have been removed meanwhile.
      if (behind && given === givenBefore && !(signal.aborted as boolean)) {
        behind = false;
        yield CAUGHT_UP;
      }
    }
  } finally {
    // If this fails, the server drops the idle consumer by itself.
    consumer.delete().catch(() => undefined);
  }
}
