import { randomUUID } from 'node:crypto';
import { AckPolicy, type ConsumerConfig, type ConsumerInfo, DeliverPolicy } from '@nats-io/jetstream';
import { createInbox, type Msg, nanos } from '@nats-io/transport-node';
import { MINUTE, SECOND } from '../../core/text/duration.js';
import { messageOf, PostriderError } from '../../core/errors.js';
import { aborted, onAbort, Scope, within } from '../../platform/async/abort.js';
import { Condition } from '../../platform/async/condition.js';
import { type Connection, FROM_HEADER, signatureIn, type StoredRecord } from '../connection/connection.js';
import { translated } from '../connection/nats-errors.js';

const WAIT_MS = 9 * SECOND;
/** Silence is the only sign that the server of a reader has died, while the others live. */
const CLUSTER_WAIT_MS = 5 * SECOND;
const [NO_MESSAGES, EXPIRED, CONFLICT] = [404, 408, 409];

export interface ConsumerSource {
  stream: string;
  filters: string[];
  after?: number;
  /** Records come without their data. */
  headersOnly?: boolean;
}

export interface PulledRecord extends StoredRecord {
  /** Of its data, also where that was left out. */
  bytes: number;
  /** From an unsigned header, so it is good only for telling which records must stay in order. */
  from: string | undefined;
  /** How many more the server had by then. */
  pending: number;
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
      const adding = translated(() => consumers.add(stream, { ...config, name }));
      asked.set(name, adding);
      const answer = Promise.race(asked.values());
      const timeoutMs = connection.isClustered ? Math.min(400 * asked.size, 1000) : Infinity;
      const ask = (other: Promise<void>): Promise<ConsumerInfo | undefined> =>
        Promise.race([answer, other.then(() => undefined)]);
      info = await within(new Scope([], timeoutMs), (timeout) => ask(aborted(timeout)));
      info ??= await ask(connection.liveness.roundTrip());
    }
    return info;
  } finally {
    for (const name of asked.keys())
      if (info && name !== info.name) consumers.delete(stream, name).catch(() => undefined);
  }
}

const lost = (why: string): PostriderError =>
  new PostriderError('unreachable', `The reader was lost: ${why}`);

/**
 * A consumer that acknowledges nothing, and is read a window at a time. The client's own `fetch` gives up
 * when its heartbeats queue behind a large record, so this sends the pull requests itself.
 */
export class PullConsumer {
  /** The server's last count of the records that are still to come. */
  pending: number;
  /** How long the link took to bring the last pull's records, if all of them were waiting. */
  crossingMs = 0;
  readonly #connection: Connection;
  readonly #info: ConsumerInfo;
  #received = 0;
  /** `oversized`: the next record is larger than the window. `unsure`: records that were counted have not come. */
  #next: 'usual' | 'oversized' | 'unsure' = 'usual';

  static async open(
    connection: Connection,
    { stream, filters, after, headersOnly }: ConsumerSource,
  ): Promise<PullConsumer> {
    const info = await addConsumer(connection, stream, {
      ...(filters.length === 1 ? { filter_subject: filters[0] } : { filter_subjects: filters }),
      ...(after
        ? { deliver_policy: DeliverPolicy.StartSequence, opt_start_seq: after + 1 }
        : { deliver_policy: DeliverPolicy.All }),
      ack_policy: AckPolicy.None,
      headers_only: headersOnly,
      mem_storage: true,
      num_replicas: 1,
      // The server sees no pull while a record crosses a slow link.
      inactive_threshold: nanos(connection.isHost ? 5 * MINUTE : 30 * SECOND),
    });
    return new PullConsumer(connection, info);
  }

  private constructor(connection: Connection, info: ConsumerInfo) {
    this.#connection = connection;
    this.#info = info;
    this.pending = info.num_pending;
  }

  /**
   * Up to a window of records, as they come. With none pending, it waits for some seconds.
   * `onArrived` is called once the link is free again, which may be long before all records have been taken.
   */
  async *pull(signal: AbortSignal, onArrived?: () => void): AsyncGenerator<PulledRecord> {
    const records: PulledRecord[] = [];
    const changes = new Condition();
    const scope = new Scope([signal]);
    const arrival = this.#request(scope.signal, (record) => {
      records.push(record);
      changes.notify();
    });
    const end = (): void => {
      onArrived?.();
      scope.end();
    };
    arrival.then(end, end);
    try {
      while (!signal.aborted) {
        const record = await changes.until(() => records.shift(), scope.signal);
        if (record) yield record;
        else if (records.length === 0) break;
      }
      await arrival;
    } finally {
      end();
    }
  }

  /** Has the next pull look for new records, and not wait for any. */
  askForCount(): void {
    if (this.pending === 0) [this.pending, this.#next] = [1, 'unsure'];
  }

  /** If this fails, the server drops the idle consumer by itself. */
  close(): void {
    const { stream_name: stream, name } = this.#info;
    this.#connection.manager.consumers.delete(stream, name).catch(() => undefined);
  }

  #nextRequest(waitMs: number): { batch: number; max_bytes?: number; expires?: number; no_wait?: true } {
    const window = { max_bytes: this.#connection.flow.down.size };
    if (this.pending === 0) return { batch: 1_000_000, ...window, expires: nanos(waitMs) };
    // This kind of request is answered at once if there is nothing.
    if (this.#next === 'unsure') return { batch: 1, no_wait: true };
    return {
      ...(this.#next === 'oversized' ? { batch: 1 } : { batch: this.pending, ...window }),
      expires: nanos(SECOND),
    };
  }

  async #request(signal: AbortSignal, onRecord: (record: PulledRecord) => void): Promise<void> {
    const { nats, flow, liveness, isClustered, inboxPrefix } = this.#connection;
    if (signal.aborted) return;
    const waitMs = isClustered ? CLUSTER_WAIT_MS : WAIT_MS;
    const [request, wasBehind, startedAt] = [this.#nextRequest(waitMs), this.pending > 0, performance.now()];
    const inbox = createInbox(inboxPrefix);
    let [count, bytes] = [0, 0];
    const stops: (() => void)[] = [];
    const ending = new Promise<Msg['headers']>((resolve, reject) => {
      const take = (message: Msg): void => {
        const isStatus = Boolean(message.headers?.code) && !message.reply;
        const record = isStatus ? undefined : this.#recordIn(message);
        if (!record) {
          if (isStatus) resolve(message.headers);
          else reject(new Error('it missed a record'));
          return;
        }
        onRecord(record);
        bytes += (message as Msg & { size(): number }).size();
        // A request that is met exactly ends without a status message.
        if (++count === request.batch || bytes >= (request.max_bytes ?? Infinity)) resolve(undefined);
      };
      const subscription = nats.subscribe(inbox, {
        callback: (error, message) => (error ? reject(error) : take(message)),
      });
      stops.push(
        () => nats.isClosed() || subscription.unsubscribe(),
        onAbort(signal, () => resolve(undefined)),
        onAbort(this.#connection.signal, () => reject(this.#connection.signal.reason as Error)),
      );
      const { stream_name: stream, name } = this.#info;
      nats.publish(`$JS.API.CONSUMER.MSG.NEXT.${stream}.${name}`, JSON.stringify(request), { reply: inbox });
    });
    const status = await liveness
      .answered(ending, waitMs + 1.5 * SECOND)
      .catch((cause: unknown) => Promise.reject(lost(messageOf(cause))))
      .finally(() => stops.forEach((stop) => stop()));

    // NATS has one code for all conflicts. Its protocol tells them apart by these fixed descriptions.
    const isFull = status?.code === CONFLICT && status.description === 'Message Size Exceeds MaxBytes';
    if (status && !isFull && ![NO_MESSAGES, EXPIRED].includes(status.code))
      throw lost(`${status.code} ${status.description}`);
    if (status?.code === NO_MESSAGES) this.pending = await this.#countAfterEmptyPull();
    if (isFull) this.pending ||= 1;
    this.#next = count > 0 ? 'usual' : isFull ? 'oversized' : status?.code === EXPIRED ? 'unsure' : 'usual';
    this.crossingMs = wasBehind && count > 0 && (isFull || !status) ? performance.now() - startedAt : 0;
    if (this.crossingMs > 0) flow.down.noteCrossed(bytes, this.crossingMs);
  }

  /** A consumer that is held up also says that it has no messages. A host may not ask, and never ends a reader because it has caught up. */
  async #countAfterEmptyPull(): Promise<number> {
    const { isHost, manager } = this.#connection;
    if (isHost) return 0;
    const { num_pending: pending, delivered } = await translated(() =>
      manager.consumers.info(this.#info.stream_name, this.#info.name),
    );
    if (delivered.consumer_seq !== this.#received) throw lost('it missed a record');
    return pending;
  }

  /** Undefined unless it is the next in line. */
  #recordIn({ subject, data, headers, reply = '' }: Msg): PulledRecord | undefined {
    // $JS.ACK.[<domain>.<account>.]<stream>.<consumer>.<deliveries>.<sequence>.<number>.<time>.<pending>
    const tokens = reply.split('.');
    const [sequence = 0, number, nanoseconds = 0, pending = 0] = tokens
      .slice(tokens.length === 9 ? 5 : 7)
      .map((token) => parseInt(token));
    if (number !== this.#received + 1) return undefined;
    this.#received++;
    this.pending = pending;
    return {
      ...{ subject, data, sequence, pending, signature: signatureIn(headers) },
      storedAtMs: Math.floor(nanoseconds / 1e6),
      bytes: this.#info.config.headers_only ? Number(headers?.get('Nats-Msg-Size')) : data.length,
      from: headers?.get(FROM_HEADER) || undefined,
    };
  }
}
