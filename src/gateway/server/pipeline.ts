// Serves unary calls that arrive together on one stream, through the same handlers that serve them alone.
import {
  type handleUnaryCall,
  type MethodDefinition,
  type ServerDuplexStream,
  type ServerUnaryCall,
  type ServiceDefinition,
  status,
} from '@grpc/grpc-js';
import { messageOf, PostriderError } from '../../core/errors.js';
import { MIB } from '../../core/mail/limits.js';
import { quoted } from '../../core/text/text.js';
import { Condition } from '../../platform/async/condition.js';
import { onAbort } from '../../platform/async/abort.js';
import type { PipedAnswer } from '../../rpc/generated/postrider/v1/PipedAnswer.js';
import type { PipedCall__Output as PipedCall } from '../../rpc/generated/postrider/v1/PipedCall.js';
import type { PipelineRequest__Output as PipelineRequest } from '../../rpc/generated/postrider/v1/PipelineRequest.js';
import type { PipelineResponse } from '../../rpc/generated/postrider/v1/PipelineResponse.js';
import { detailsIn } from '../../rpc/trailers.js';
import { MAX_PIPED_CALLS } from '../../rpc/wire-values.js';
import { LocalCall } from './local-call.js';

/** Answers share a message up to here, so that it stays under the 4 MiB that gRPC clients take by default. */
const MESSAGE_BYTES = MIB;

type Stream = ServerDuplexStream<PipelineRequest, PipelineResponse>;

interface PipedService {
  definition: ServiceDefinition;
  handlers: Record<string, unknown>;
}

export class PipelineServer {
  readonly #stream: Stream;
  readonly #service: PipedService;
  readonly #open = new Map<number, LocalCall>();
  readonly #changes = new Condition();
  #answers: PipedAnswer[] = [];
  #answerBytes = 0;
  #error: Error | undefined;
  #hasEnded = false;

  constructor(stream: Stream, service: PipedService) {
    this.#stream = stream;
    this.#service = service;
  }

  async serve(signal: AbortSignal): Promise<void> {
    const stream = this.#stream;
    const isOver = (): boolean => this.#hasEnded || signal.aborted || this.#error !== undefined;
    stream.on('data', (request: PipelineRequest) => isOver() || this.#take(request));
    stream.on('drain', () => stream.resume()).once('cancelled', () => this.#cancelAll());
    stream.once('end', () => {
      this.#hasEnded = true;
      this.#changes.notify();
    });
    onAbort(signal, this.#changes.notify);
    // At a shutdown, calls that are under way still get their answers.
    await this.#changes.until(() => isOver() && this.#open.size === 0);
    this.#flush();
    if (this.#error) throw this.#error;
    signal.throwIfAborted();
  }

  #take({ calls, cancel }: PipelineRequest): void {
    if (calls.length > MAX_PIPED_CALLS) this.#fail(`A message may have ${MAX_PIPED_CALLS} calls at most`);
    for (const call of calls) {
      if (this.#open.has(call.tag)) this.#fail(`The tag ${call.tag} is that of an open call`);
      if (this.#error) return;
      this.#begin(call);
    }
    for (const tag of cancel) this.#open.get(tag)?.cancel();
  }

  #begin({ tag, method: name, request: bytes }: PipedCall): void {
    const { definition, handlers } = this.#service;
    const method: MethodDefinition<unknown, unknown> | undefined = Object.hasOwn(handlers, name)
      ? definition[name]
      : undefined;
    if (!method || method.requestStream || method.responseStream) {
      this.#answer({ tag, code: status.UNIMPLEMENTED, details: `No unary call is named ${quoted(name)}` });
      return;
    }
    let request: unknown;
    try {
      request = method.requestDeserialize(bytes);
    } catch (error) {
      const details = `That is no request of ${name}: ${messageOf(error)}`;
      this.#answer({ tag, code: status.INVALID_ARGUMENT, details });
      return;
    }
    const call = new LocalCall(method.path, this.#stream.metadata, request);
    this.#open.set(tag, call);
    const handle = handlers[name] as handleUnaryCall<unknown, unknown>;
    handle(call as unknown as ServerUnaryCall<unknown, unknown>, (error, response) => {
      this.#open.delete(tag);
      if (error)
        this.#answer({ tag, code: error.code, details: error.details, ...detailsIn(error.metadata) });
      else this.#answer({ tag, response: method.responseSerialize(response) });
      this.#changes.notify();
    });
  }

  #answer(answer: PipedAnswer): void {
    const bytes = (answer.response?.length ?? 0) + (answer.details?.length ?? 0);
    if (this.#answerBytes + bytes > MESSAGE_BYTES) this.#flush();
    // After whatever else this turn of the event loop answers.
    if (this.#answers.push(answer) === 1) setImmediate(() => this.#flush());
    this.#answerBytes += bytes;
  }

  #flush(): void {
    const answers = this.#answers;
    [this.#answers, this.#answerBytes] = [[], 0];
    if (answers.length === 0 || this.#stream.cancelled) return;
    // A client that does not read its answers gets no more calls in.
    if (!this.#stream.write({ answers })) this.#stream.pause();
  }

  #fail(reason: string): void {
    this.#error = new PostriderError('invalid', reason);
    this.#cancelAll();
    this.#changes.notify();
  }

  #cancelAll(): void {
    for (const call of this.#open.values()) call.cancel();
  }
}
