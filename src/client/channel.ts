import { setMaxListeners } from 'node:events';
import { Readable, type Writable } from 'node:stream';
import {
  Client,
  type ClientReadableStream,
  credentials,
  Metadata,
  type ServiceError,
  status,
} from '@grpc/grpc-js';
import type { MethodDefinition } from '@grpc/proto-loader';
import { backoffMs } from '../core/duration.js';
import { messageOf, PostriderError } from '../core/errors.js';
import { isPassing } from '../core/limits.js';
import { decodePass } from '../identity/passes.js';
import { environment } from '../platform/environment.js';
import { onAbort, pause, Scope, within } from '../platform/waiting.js';
import { codeOf } from '../rpc/status-codes.js';
import { LONGEST_WAIT_MS } from '../rpc/wire-values.js';
import type { ClientOptions } from './types.js';

const TRANSFER_TRIES = 3;

type Method<Request, Response> = MethodDefinition<Request, never, unknown, Response>;

export interface ChannelOptions extends ClientOptions {
  /** For the one call that needs no token. */
  anonymous?: boolean;
}

export interface Attempts {
  signal?: AbortSignal;
  /** How long the gateway may hold the call before answering, over all attempts. */
  waitMs?: number;
  /** How much longer the gateway may work on each attempt. Keepalives still notice a dead connection. */
  workMs?: number;
}

const isServiceError = (error: unknown): error is ServiceError =>
  error instanceof Error && 'details' in error;

/** A connection to a gateway that is made afresh when it dies or stalls. Every call on it must be safe to repeat. */
export class Channel {
  readonly address: string;
  readonly timeoutMs: number;
  readonly #keepaliveMs: number;
  readonly #metadata = new Metadata();
  readonly #closing = new AbortController();
  #client: Client | undefined;

  constructor({ token = environment('POSTRIDER_TOKEN'), anonymous, ...options }: ChannelOptions) {
    if (!anonymous && !token) {
      throw new PostriderError('unauthenticated', 'No token: pass one, or set POSTRIDER_TOKEN');
    }
    const pass = anonymous || !token ? undefined : decodePass('token', token);
    if (pass) this.#metadata.set('authorization', `Bearer ${token?.trim() ?? ''}`);
    this.address = options.address ?? environment('POSTRIDER_ADDRESS') ?? pass?.address ?? '';
    this.timeoutMs = options.timeoutMs ?? 10_000;
    this.#keepaliveMs = options.keepaliveMs ?? 5000;
    setMaxListeners(0, this.#closing.signal);
  }

  /** Repeats the call while the gateway is out of reach or the token over its rate. `request` is told how much of the wait is left. */
  call<Request, Response>(
    method: Method<Request, Response>,
    request: (waitMs: number) => Request,
    { signal, waitMs = 0, workMs = 0 }: Attempts = {},
  ): Promise<Response> {
    const waitEndsAt = performance.now() + waitMs;
    const giveUpAt = waitEndsAt + this.timeoutMs;
    return within(this.scope(signal), async (calling) => {
      for (let failures = 1; ; failures++) {
        try {
          const client = await this.#connected(giveUpAt, calling);
          const waitLeftMs = Math.min(Math.max(0, waitEndsAt - performance.now()), LONGEST_WAIT_MS);
          const deadline = Date.now() + waitLeftMs + workMs + this.timeoutMs;
          return await this.#callOnce(client, method, { request: request(waitLeftMs), deadline }, calling);
        } catch (cause) {
          const error = this.errorFrom(cause, calling);
          if (!isPassing(error) || performance.now() >= giveUpAt) throw error;
          await pause(backoffMs(failures, 50, 1000), calling);
        }
      }
    });
  }

  /** Like `call`, for a wait that may be longer than one call can hold. */
  async callUntil<Request, Response>(
    method: Method<Request, Response>,
    request: (waitMs: number) => Request,
    { signal, waitMs = 0, isDone }: Attempts & { isDone: (response: Response) => boolean },
  ): Promise<Response> {
    if (!(waitMs >= 0)) throw new PostriderError('invalid', '"waitMs" must be a number, 0 or more');
    const waitEndsAt = performance.now() + waitMs;
    for (;;) {
      const leftMs = Math.max(0, waitEndsAt - performance.now());
      const response = await this.call(method, request, { signal, waitMs: leftMs });
      if (isDone(response) || leftMs <= LONGEST_WAIT_MS) return response;
    }
  }

  /** Opens a stream once. The caller resumes it. */
  async stream<Request, Response>(
    method: Method<Request, Response>,
    request: Request,
    signal: AbortSignal,
  ): Promise<ClientReadableStream<Response>> {
    const client = await this.#connected(performance.now() + this.timeoutMs, signal);
    const { path, requestSerialize, responseDeserialize } = method;
    const stream = client.makeServerStreamRequest(
      path,
      requestSerialize,
      responseDeserialize,
      request,
      this.#metadata,
    );
    // Cancelling raises an error even when nobody reads any more.
    stream.on('error', () => undefined);
    onAbort(signal, () => {
      stream.cancel();
    });
    return stream;
  }

  /** Streams requests once, no faster than the gateway takes them. */
  async send<Request, Response>(
    method: Method<Request, Response>,
    requests: AsyncIterable<Request>,
    signal: AbortSignal,
  ): Promise<Response> {
    const client = await this.#connected(performance.now() + this.timeoutMs, signal);
    const { path, requestSerialize, responseDeserialize } = method;
    return new Promise((resolve, reject) => {
      const call = client.makeClientStreamRequest(
        path,
        requestSerialize,
        responseDeserialize,
        this.#metadata,
        (error, response) => {
          if (error) reject(error);
          else resolve(response as Response);
        },
      );
      // Never ended on a fault, which would make a part pass for the whole.
      const source = Readable.from(requests, { highWaterMark: 1 }).on('error', reject);
      source.pipe(call as Writable);
      onAbort(signal, () => {
        source.destroy();
        call.cancel();
      });
    });
  }

  /** Starts a transfer again if it is cut, a few times. */
  async retrying<T>(
    signal: AbortSignal | undefined,
    transfer: (attempt: AbortSignal) => Promise<T>,
  ): Promise<T> {
    for (let failures = 1; ; failures++) {
      const attempt = this.scope(signal);
      try {
        return await transfer(attempt.signal);
      } catch (cause) {
        const error = this.errorFrom(cause, attempt.signal);
        if (!isPassing(error) || failures === TRANSFER_TRIES) throw error;
      } finally {
        attempt.end();
      }
      await pause(backoffMs(failures, 250, 2000), signal);
    }
  }

  /** Ends with the caller's signal, or when the client is closed. */
  scope(signal: AbortSignal | undefined): Scope {
    return new Scope([signal, this.#closing.signal]);
  }

  errorFrom(cause: unknown, signal: AbortSignal): PostriderError {
    if (signal.aborted)
      return new PostriderError('cancelled', 'The call was cancelled', { cause: signal.reason });
    if (cause instanceof PostriderError) return cause;
    if (!isServiceError(cause)) return new PostriderError('internal', messageOf(cause), { cause });
    // We did not cancel it, so the connection was reset. grpc-js reports some resets as internal errors.
    const wasCut = cause.code === status.CANCELLED || /RST_STREAM|Write error/i.test(cause.details);
    const code = wasCut ? 'unreachable' : codeOf(cause.code);
    if (code === 'unsupported' && /does not implement/.test(cause.details)) {
      return new PostriderError(code, `The gateway at ${this.address} cannot do that: use the hub's own`, {
        cause,
      });
    }
    const message =
      code === 'unreachable'
        ? `No answer from the gateway at ${this.address}: ${cause.details}`
        : cause.details;
    return new PostriderError(code, message, { cause });
  }

  close(): void {
    this.#closing.abort();
    this.#client?.close();
  }

  #callOnce<Request, Response>(
    client: Client,
    { path, requestSerialize, responseDeserialize }: Method<Request, Response>,
    { request, deadline }: { request: Request; deadline: number },
    signal: AbortSignal,
  ): Promise<Response> {
    return new Promise((resolve, reject) => {
      const answered = (error: ServiceError | null, response?: Response): void => {
        detach();
        if (error) reject(error);
        else resolve(response as Response);
      };
      const call = client.makeUnaryRequest(
        path,
        requestSerialize,
        responseDeserialize,
        request,
        this.#metadata,
        { deadline },
        answered,
      );
      const detach = onAbort(signal, () => {
        call.cancel();
      });
    });
  }

  /** A connection that is accepted and never answered would stay "connecting" for ever, so it is replaced. */
  async #connected(giveUpAt: number, signal: AbortSignal): Promise<Client> {
    signal.throwIfAborted();
    const client = (this.#client ??= this.#newClient());
    const patienceMs = Math.max(100, Math.min(giveUpAt - performance.now(), 2 * this.#keepaliveMs));
    const waitEndsAt = Date.now() + patienceMs;
    let isReady = false;
    // In slices, because its timer cannot be stopped, and would keep the process alive.
    while (!isReady && !signal.aborted && this.#client === client && Date.now() < waitEndsAt) {
      isReady = await new Promise<boolean>((resolve) => {
        client.waitForReady(Math.min(waitEndsAt, Date.now() + 200), (error) => resolve(!error));
      });
    }
    signal.throwIfAborted();
    if (isReady) return client;
    if (this.#client === client) {
      this.#client = undefined;
      client.close();
    }
    throw new PostriderError(
      'unreachable',
      `Cannot reach the gateway at ${this.address}. Is "postrider hub" running?`,
    );
  }

  #newClient(): Client {
    try {
      return new Client(this.address, credentials.createInsecure(), {
        'grpc.keepalive_time_ms': this.#keepaliveMs,
        'grpc.keepalive_timeout_ms': this.#keepaliveMs,
        'grpc.initial_reconnect_backoff_ms': 100,
        'grpc.max_reconnect_backoff_ms': 1000,
        'grpc.max_receive_message_length': -1,
        'grpc.use_local_subchannel_pool': 1,
        'grpc.enable_retries': 0,
        // Without TLS, a proxy would see the token.
        'grpc.enable_http_proxy': 0,
      });
    } catch (cause) {
      throw new PostriderError('invalid', `"${this.address}" is not a gateway's address: write host:port`, {
        cause,
      });
    }
  }
}
