import { setMaxListeners } from 'node:events';
import {
  jetstream,
  type JetStreamClient,
  type JetStreamManager,
  type JetStreamPublishOptions,
  jetstreamManager,
  type MsgRequest,
  type NextMsgRequest,
  type StreamInfo,
} from '@nats-io/jetstream';
import { headers, type Msg, type MsgHdrs, type NatsConnection } from '@nats-io/transport-node';
import type { z } from 'zod';
import { attempt, PostriderError } from '../../core/errors.js';
import { GATEWAY } from '../../core/team/names.js';
import { isSignedBy, type Sign } from '../../identity/signatures.js';
import { onAbort } from '../../platform/async/abort.js';
import { dial, type DialOptions, type NatsLogin } from './dial.js';
import { FlowControl, newWindows, type Windows } from './flow-control.js';
import { Liveness } from './liveness.js';
import { translated, unlessConflict } from './nats-errors.js';
import { inboxPrefixOf, outward, storedSubject } from '../subjects.js';
import { repeatUnansweredReads } from './repeated-reads.js';

const SIGNATURE_HEADER = 'Postrider-Signature';
export const FROM_HEADER = 'Postrider-From';
const REQUEST_TIMEOUT_MS = 15_000;

export interface SignedRecord {
  subject: string;
  data: Uint8Array;
  signature: string;
}

export interface StoredRecord extends SignedRecord {
  sequence: number;
  /** By the hub's clock. */
  storedAtMs: number;
}

/** Tells a record from one that got the same sequence number after the store was wiped. */
export type RecordRef = Pick<StoredRecord, 'sequence' | 'signature'>;

interface StoreOptions {
  /** It fails unless that is the sequence number of the subject's last record, or 0 if it has none. */
  after?: number;
  /** The agent whose mail it holds. */
  from?: string;
}

type Listener = (record: SignedRecord) => void;

export function signatureIn(header: MsgHdrs | undefined): string {
  return header?.get(SIGNATURE_HEADER) ?? '';
}

export function jsonIn(data: Uint8Array): unknown {
  return JSON.parse(Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString());
}

/** Undefined if the data is not JSON, or does not fit the schema. */
export function parsedIn<T>(schema: z.ZodType<T>, data: Uint8Array): T | undefined {
  return attempt(() => schema.parse(jsonIn(data)));
}

/** Replies to each request, unless `answer` fails or gives undefined. */
export function serve(
  nats: NatsConnection,
  subject: string,
  answer: (request: Msg) => Promise<string | undefined>,
): void {
  nats.subscribe(subject, {
    callback: (error, request) => {
      if (error) return;
      answer(request)
        .then((reply) => reply !== undefined && request.respond(reply))
        .catch(() => undefined);
    },
  });
}

/** One connection to one team's account, and the signing of what crosses it. */
export class Connection {
  readonly nats: NatsConnection;
  readonly jetstream: JetStreamClient;
  readonly manager: JetStreamManager;
  /** Aborted once the connection is closed or lost. */
  readonly signal: AbortSignal;
  readonly flow: FlowControl;
  readonly liveness: Liveness;
  readonly isHost: boolean;
  readonly inboxPrefix: string;
  readonly #team: string;

  static async open(
    login: NatsLogin,
    team: string,
    name: string,
    { windows = newWindows(name === GATEWAY), ...dialing }: DialOptions & { windows?: Windows } = {},
  ): Promise<Connection> {
    const nats = await dial(login, name, { ...dialing, isWatched: true });
    const manager = await jetstreamManager(nats, { checkAPI: false, timeout: REQUEST_TIMEOUT_MS });
    return new Connection(nats, manager, { team, name, windows });
  }

  private constructor(
    nats: NatsConnection,
    manager: JetStreamManager,
    { team, name, windows }: { team: string; name: string; windows: Windows },
  ) {
    this.isHost = name !== GATEWAY;
    this.inboxPrefix = inboxPrefixOf(name);
    this.nats = nats;
    this.manager = manager;
    this.jetstream = jetstream(nats, { checkAPI: false, timeout: REQUEST_TIMEOUT_MS });
    this.flow = new FlowControl(windows);
    this.liveness = new Liveness(nats, () => this.flow.quietMs);
    if (this.isClustered) repeatUnansweredReads(nats, this.liveness);
    this.#team = team;
    const lost = new AbortController();
    this.signal = lost.signal;
    setMaxListeners(0, lost.signal);
    void nats.closed().then((cause) => {
      const why = this.liveness.fellSilent ? ': it fell silent' : cause ? `: ${cause.message}` : '';
      lost.abort(new PostriderError('unreachable', `The connection to the hub's store ended${why}`));
    });
  }

  get isClustered(): boolean {
    return this.nats.info?.cluster !== undefined;
  }

  get serverVersion(): string {
    return this.nats.info?.version ?? '';
  }

  close(): Promise<void> {
    return this.nats.close();
  }

  /** Resolves once the record is on the hub's disk. Records go out in the order of these calls. */
  async store(
    subject: string,
    value: unknown,
    sign: Sign,
    { after, from }: StoreOptions = {},
  ): Promise<RecordRef> {
    const { data, header } = this.#signed(subject, value, sign);
    if (from) header.set(FROM_HEADER, from);
    const expect = after === undefined ? {} : { lastSubjectSequence: after };
    const sequence = await this.publish(subject, data, { headers: header, expect });
    return { sequence, signature: signatureIn(header) };
  }

  /** A compare-and-set: see `StoreOptions.after`. False if somebody else wrote first. */
  async storeAfter(after: number, subject: string, value: unknown, sign: Sign): Promise<boolean> {
    const stored = await translated(() => unlessConflict(this.store(subject, value, sign, { after })));
    return stored !== undefined;
  }

  /** Like `store`, for bytes that need no signature. Resolves with the sequence number. */
  async publish(
    subject: string,
    data: Uint8Array,
    options: Partial<JetStreamPublishOptions>,
  ): Promise<number> {
    return (await this.flow.measureUpload(data.length, this.jetstream.publish(subject, data, options))).seq;
  }

  async purge(stream: string, filter: string): Promise<void> {
    await translated(() => this.manager.streams.purge(stream, { filter }));
  }

  /** Only a gateway may ask. */
  streamInfo(stream: string): Promise<StreamInfo> {
    return translated(() => this.manager.streams.info(stream));
  }

  /** Only a gateway may ask. */
  streamInfos(): Promise<StreamInfo[]> {
    return translated(() => this.manager.streams.list().next());
  }

  /** Only a gateway may ask. */
  async subjectsIn(stream: string, filter: string): Promise<string[]> {
    const { state } = await translated(() => this.manager.streams.info(stream, { subjects_filter: filter }));
    return Object.keys(state.subjects ?? {});
  }

  /** For whoever is subscribed just now. Nothing waits for it, and it may be lost. */
  announce(subject: string, value: unknown, sign: Sign): void {
    const { data, header } = this.#signed(subject, value, sign);
    if (!this.nats.isClosed()) this.nats.publish(subject, data, { headers: header });
  }

  isSignedBy(publicKey: string | undefined, { subject, data, signature }: SignedRecord): boolean {
    return publicKey !== undefined && isSignedBy(publicKey, this.#signedBytes(subject, data), signature);
  }

  /** Asks the stream's leader, so the answer is never stale. */
  async read(stream: string, request: MsgRequest | NextMsgRequest): Promise<StoredRecord | undefined> {
    const found = await translated(() => this.manager.streams.getMessage(stream, request as MsgRequest));
    if (!found) return undefined;
    const { subject, data, seq, time, header } = found;
    return { subject, data, sequence: seq, storedAtMs: time.getTime(), signature: signatureIn(header) };
  }

  readLast(stream: string, filter: string): Promise<StoredRecord | undefined> {
    return this.read(stream, { last_by_subj: filter });
  }

  /** The records that match a subject filter, oldest first. */
  async *scan(stream: string, filter: string, afterSequence = 0): AsyncGenerator<StoredRecord> {
    let record = await this.read(stream, { seq: afterSequence + 1, next_by_subj: filter });
    while (record) {
      yield record;
      record = await this.read(stream, { seq: record.sequence + 1, next_by_subj: filter });
    }
  }

  /** Passes on records as they are published. They may not be stored yet, and none comes twice or late. */
  subscribe(filter: string, listener: Listener, until?: AbortSignal): void {
    this.#subscribe(filter, '', listener, until);
  }

  /** Like `subscribe`. The store's account never sends one host's records on to another, so a host also subscribes to them on their way out. */
  subscribeIncludingHosts(filter: string, listener: Listener, until?: AbortSignal): void {
    this.subscribe(filter, listener, until);
    if (this.isHost) this.#subscribe(filter, outward(''), listener, until);
  }

  /** Like `subscribe`, for records that the server repeats once it has stored them. */
  subscribeToStored(filter: string, listener: Listener): void {
    this.#subscribe(filter, storedSubject(''), listener);
  }

  #subscribe(filter: string, prefix: string, listener: Listener, until?: AbortSignal): void {
    if (this.nats.isClosed()) return;
    const subscription = this.nats.subscribe(prefix + filter, {
      callback: (error, message) => {
        if (error) return;
        const { subject, data } = message;
        listener({ subject: subject.slice(prefix.length), data, signature: signatureIn(message.headers) });
      },
    });
    onAbort(until, () => subscription.unsubscribe());
  }

  #signed(subject: string, value: unknown, sign: Sign): { data: Buffer; header: MsgHdrs } {
    const data = Buffer.from(JSON.stringify(value));
    const header = headers();
    header.set(SIGNATURE_HEADER, sign(this.#signedBytes(subject, data)));
    return { data, header };
  }

  /** The team and the subject are signed too, so that a record is good nowhere else. */
  #signedBytes(subject: string, data: Uint8Array): Buffer {
    return Buffer.concat([Buffer.from(`postrider\n${this.#team}\n${subject}\n`), data]);
  }
}
