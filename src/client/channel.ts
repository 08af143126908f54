import { setMaxListeners } from 'node:events';
import { Readable, type Writable } from 'node:stream';
import { type Client, type ClientReadableStream, Metadata, type ServiceError, status } from '@grpc/grpc-js';
import type { MethodDefinition } from '@grpc/proto-loader';
import { backoffMs } from '../core/duration.js';
import { messageOf, PostriderError } from '../core/errors.js';
import { isPassing } from '../core/limits.js';
import { namesListedIn } from '../core/written-fields.js';
import { decodePass } from '../identity/passes.js';
import { environment } from '../platform/environment.js';
import { onAbort, pause, Scope, within } from '../platform/waiting.js';
import { codeOf } from '../rpc/status-codes.js';
import { detailsIn } from '../rpc/trailers.js';
import { LONGEST_WAIT_MS } from '../rpc/wire-values.js';
import { Dialer } from './dialer.js';
import { PIPED_BYTES, Pipeline } from './pipeline.js';
import type { ClientOptions } from './types.js';

const TRANSFER_TRIES = 3;
const BOARD_CALLS = '/postrider.v1.TaskService/';

type Method<Request, Response> = MethodDefinition<Request, never, unknown, Response>;

export interface ChannelOptions extends ClientOptions {
  /** For the calls that need no token. It says where the hub is. */
  invitation?: string;
  isForFirstHub?: boolean;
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
  readonly timeoutMs: number;
  readonly #dialer: Dialer;
  readonly #metadata = new Metadata();
  readonly #closing = new AbortController();
  #pipeline: Pipeline | undefined;

  /** An empty `address` stands for the token's own, whatever the environment says. */
  constructor({ token = environment('POSTRIDER_TOKEN'), invitation, ...options }: ChannelOptions) {
    if (invitation === undefined && !token) {
      throw new PostriderError('unauthenticated', 'No token: pass one, or set POSTRIDER_TOKEN');
    }
    const {
      address = environment('POSTRIDER_ADDRESS') ?? '',
      isForFirstHub = false,
      keepaliveMs = 5000,
    } = options;
    const pass =
      invitation !== undefined ? decodePass('invitation', invitation) : decodePass('token', token ?? '');
    if (!invitation) this.#metadata.set('authorization', `Bearer ${token?.trim() ?? ''}`);
    this.#dialer = new Dialer({ pass, addresses: namesListedIn(address), isForFirstHub, keepaliveMs });
    this.timeoutMs = options.timeoutMs ?? 10_000;
    setMaxListeners(0, this.#closing.signal);
  }

  get address(): string {
    return this.#dialer.address;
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
          const client = await this.#dialer.connected(giveUpAt, calling);
          const waitLeftMs = Math.min(Math.max(0, waitEndsAt - performance.now()), LONGEST_WAIT_MS);
          const attempt = { request: request(waitLeftMs), timeoutMs: waitLeftMs + workMs + this.timeoutMs };
          return await this.#callOnce(client, method, attempt, calling);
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
    const client = await this.#dialer.connected(performance.now() + this.timeoutMs, signal);
    const { path, requestSerialize, responseDeserialize } = method;
    const bytes = requestSerialize(request);
    const stream = client.makeServerStreamRequest(
      path,
      () => bytes,
      responseDeserialize,
      request,
      this.#metadata,
    );
    // Cancelling raises an error even when nobody reads any more.
    stream.on('error', () => undefined).on('metadata', this.#dialer.learnFrom);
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
    const client = await this.#dialer.connected(performance.now() + this.timeoutMs, signal);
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
    const told = detailsIn(cause.metadata);
    // We did not cancel it, so the connection was reset. grpc-js reports some resets as internal errors.
    const wasCut = cause.code === status.CANCELLED || (cause.code === status.INTERNAL && !told);
    const code = wasCut ? 'unreachable' : codeOf(cause.code);
    if (code === 'unsupported' && !told) {
      return new PostriderError(code, `The gateway at ${this.address} cannot do that: use the hub's own`, {
        cause,
      });
    }
    const { address } = this;
    if (code === 'unreachable') this.#dialer.tryAnother();
    const message =
      code === 'unreachable' ? `No answer from the gateway at ${address}: ${cause.details}` : cause.details;
    return new PostriderError(code, message, { cause, ...told });
  }

  close(): void {
    this.#closing.abort();
    this.#dialer.close();
  }

  #pipelineOn(client: Client): Pipeline {
    if (this.#pipeline?.takesCalls && this.#pipeline.client === client) return this.#pipeline;
    const options = {
      metadata: this.#metadata,
      onMetadata: this.#dialer.learnFrom,
      closing: this.#closing.signal,
    };
    return (this.#pipeline = new Pipeline(client, options));
  }

  async #callOnce<Request, Response>(
    client: Client,
    { path, requestSerialize, responseDeserialize }: Method<Request, Response>,
    { request, timeoutMs }: { request: Request; timeoutMs: number },
    signal: AbortSignal,
  ): Promise<Response> {
    const bytes = requestSerialize(request);
    if (path.startsWith(BOARD_CALLS) && bytes.length <= PIPED_BYTES) {
      const name = path.slice(BOARD_CALLS.length);
      return responseDeserialize(await this.#pipelineOn(client).call(name, bytes, timeoutMs, signal));
    }
    return new Promise((resolve, reject) => {
      const answered = (error: ServiceError | null, response?: Response): void => {
        detach();
        if (error) reject(error);
        else resolve(response as Response);
      };
      const call = client.makeUnaryRequest(
        path,
        () => bytes,
        responseDeserialize,
        request,
        this.#metadata,
        { deadline: Date.now() + timeoutMs },
        answered,
      );
      call.on('metadata', this.#dialer.learnFrom);
      const detach = onAbort(signal, () => {
        call.cancel();
      });
    });
  }
}
