import { setMaxListeners } from 'node:events';
import {
  jetstream,
  type JetStreamClient,
  type JetStreamManager,
  jetstreamManager,
  type MsgRequest,
  type NextMsgRequest,
} from '@nats-io/jetstream';
import {
  connect,
  headers,
  jwtAuthenticator,
  type MsgHdrs,
  type NatsConnection,
} from '@nats-io/transport-node';
import { messageOf, PostriderError } from '../core/errors.js';
import { GATEWAY } from '../core/names.js';
import { NO_TLS, type Pin, type Route, routesTo, tlsFaultIn } from '../identity/pin.js';
import { isSignedBy, type Sign } from '../identity/signatures.js';
import { firstToSucceed, onAbort } from '../platform/waiting.js';
import { translated } from './nats-errors.js';
import { inboxPrefixOf, outward } from './subjects.js';

const SIGNATURE_HEADER = 'Postrider-Signature';
const REQUEST_TIMEOUT_MS = 15_000;

export interface NatsLogin {
  /** In order of preference. */
  addresses: string[];
  pin: Pin | undefined;
  jwt: string;
  seed: string;
}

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

export function signatureIn(header: MsgHdrs | undefined): string {
  return header?.get(SIGNATURE_HEADER) ?? '';
}

export function jsonIn(data: Uint8Array): unknown {
  return JSON.parse(Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString());
}

/** Never reconnects: whatever was built on a connection dies with it, so nothing stale outlives an outage. */
export async function dial({ addresses, pin, jwt, seed }: NatsLogin, name: string): Promise<NatsConnection> {
  const faults = new Map<string, string>();
  // The client leaves the socket of an unanswered attempt open, which keeps the process alive for minutes.
  const unanswered = new Set<AbortController>();
  async function attempt({ address, tls }: Route): Promise<NatsConnection> {
    const hangUp = new AbortController();
    const tlsOptions = tls && { ...tls, handshakeFirst: true, signal: hangUp.signal };
    unanswered.add(hangUp);
    try {
      const nats = await connect({
        servers: address,
        tls: tlsOptions ?? null,
        name,
        // At each reload of its config, the server drops clients that named an nkey which is not listed there.
        authenticator: (nonce) => ({
          ...jwtAuthenticator(jwt, Buffer.from(seed))(nonce),
          jwt,
          nkey: undefined,
        }),
        inboxPrefix: inboxPrefixOf(name),
        reconnect: false,
        ignoreClusterUpdates: true,
        timeout: 5000,
        pingInterval: 5000,
        maxPingOut: 2,
        noAsyncTraces: true,
      });
      unanswered.delete(hangUp);
      return nats;
    } catch (cause) {
      // Of an address's two attempts, with TLS and without, the wrong one has nothing to tell.
      const why = tlsFaultIn(messageOf(cause)) ?? messageOf(cause).replace(/^timeout$/, 'no answer');
      if (!faults.has(address) || ![NO_TLS, 'no answer'].includes(why)) faults.set(address, why);
      throw cause;
    }
  }
  const attempts = routesTo(addresses, pin).map((route) => () => attempt(route));
  try {
    return await firstToSucceed(attempts, { headStartMs: 500, discard: (late) => void late.close() });
  } catch (cause) {
    const tried = [...new Set(addresses)].map((address) => `${address} (${faults.get(address) ?? ''})`);
    throw new PostriderError('unreachable', `Cannot reach NATS at ${tried.join(', ')}`, { cause });
  } finally {
    for (const hangUp of unanswered) hangUp.abort();
  }
}

/** One connection to one team's account, and the signing of what crosses it. */
export class Connection {
  readonly nats: NatsConnection;
  readonly jetstream: JetStreamClient;
  readonly manager: JetStreamManager;
  /** Aborted once the connection is closed or lost. */
  readonly signal: AbortSignal;
  readonly #team: string;
  readonly #isHost: boolean;

  static async open(login: NatsLogin, team: string, name: string): Promise<Connection> {
    const nats = await dial(login, name);
    const manager = await jetstreamManager(nats, { checkAPI: false, timeout: REQUEST_TIMEOUT_MS });
    return new Connection(nats, manager, team, name !== GATEWAY);
  }

  private constructor(nats: NatsConnection, manager: JetStreamManager, team: string, isHost: boolean) {
    this.#isHost = isHost;
    this.nats = nats;
    this.manager = manager;
    this.jetstream = jetstream(nats, { checkAPI: false, timeout: REQUEST_TIMEOUT_MS });
    this.#team = team;
    const lost = new AbortController();
    this.signal = lost.signal;
    setMaxListeners(0, lost.signal);
    void nats.closed().then((cause) => {
      const why = cause ? `: ${cause.message}` : '';
      lost.abort(new PostriderError('unreachable', `The connection to the hub's store ended${why}`));
    });
  }

  get isClustered(): boolean {
    return this.nats.info?.cluster !== undefined;
  }

  close(): Promise<void> {
    return this.nats.close();
  }

  /** Resolves once the record is on the hub's disk. With `first`, it fails if the subject has a record. */
  async store(subject: string, value: unknown, sign: Sign, { first = false } = {}): Promise<void> {
    const data = Buffer.from(JSON.stringify(value));
    const header = headers();
    header.set(SIGNATURE_HEADER, sign(this.#signedBytes(subject, data)));
    const expect = first ? { lastSubjectSequence: 0 } : {};
    await this.jetstream.publish(subject, data, { headers: header, expect });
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

  /** The records that match a subject filter, oldest first. */
  async *scan(stream: string, filter: string, afterSequence = 0): AsyncGenerator<StoredRecord> {
    let record = await this.read(stream, { seq: afterSequence + 1, next_by_subj: filter });
    while (record) {
      yield record;
      record = await this.read(stream, { seq: record.sequence + 1, next_by_subj: filter });
    }
  }

  /** Hears records as they are published. They may not be stored yet, and none comes twice or late. */
  overhear(filter: string, listener: (record: SignedRecord) => void, until?: AbortSignal): void {
    this.#hear(filter, '', listener, until);
  }

  /** Like `overhear`. What one host publishes never comes back from the store's account, so another hears it on its way out. */
  overhearWithHosts(filter: string, listener: (record: SignedRecord) => void, until?: AbortSignal): void {
    this.overhear(filter, listener, until);
    if (this.#isHost) this.#hear(filter, outward(''), listener, until);
  }

  #hear(filter: string, prefix: string, listener: (record: SignedRecord) => void, until?: AbortSignal): void {
    if (this.nats.isClosed()) return;
    const subscription = this.nats.subscribe(prefix + filter, {
      callback: (error, message) => {
        if (error) return;
        const { subject, data } = message;
        listener({ subject: subject.slice(prefix.length), data, signature: signatureIn(message.headers) });
      },
    });
    onAbort(until, () => {
      subscription.unsubscribe();
    });
  }

  /** The team and the subject are signed too, so that a record is good nowhere else. */
  #signedBytes(subject: string, data: Uint8Array): Buffer {
    return Buffer.concat([Buffer.from(`postrider\n${this.#team}\n${subject}\n`), data]);
  }
}
