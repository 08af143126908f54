// Serves calls over plain HTTP, through the same handlers that serve them over gRPC.
import type { MethodDefinition, ServiceDefinition, StatusObject } from '@grpc/grpc-js';
import { messageOf, PostriderError } from '../../core/errors.js';
import { largestRequestBytes } from '../../core/mail/limits.js';
import { quoted } from '../../core/text/text.js';
import { attachmentService } from '../../rpc/services.js';
import type { LocalCall } from '../server/local-call.js';
import { Exchange, type HttpHandler } from './exchange.js';

const [JSON_TYPE, PROTO_TYPE] = ['application/json', 'application/proto'];
/** Escapes make JSON up to three times as long as its text. This doubles the limit, which has room to spare. */
const JSON_FACTOR = 2;

type Respond = (error: Partial<StatusObject> | null, response?: unknown) => void;

interface Served {
  method: MethodDefinition<unknown, unknown>;
  handle: (call: LocalCall, respond?: Respond) => void;
}

/** Most hubs never need it. */
const loadCodec = () => import('./json-codec.js');

function responseOf(
  { method, handle }: Served,
  call: LocalCall,
  exchange: Exchange,
): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    handle(call, (error, response) => {
      if (error) exchange.fail(error);
      resolve(error ? undefined : method.responseSerialize(response));
    });
  });
}

export class HttpCalls {
  /** Gets the requests that are no call. */
  otherwise: HttpHandler | undefined;
  readonly #served = new Map<string, Served>();
  readonly #open = new Set<Promise<void>>();
  readonly #mostBytes: number;

  constructor(messageBytes: number) {
    this.#mostBytes = largestRequestBytes(messageBytes);
  }

  add(definition: ServiceDefinition, handlers: Record<string, unknown>): void {
    for (const [name, method] of Object.entries(definition))
      this.#served.set(method.path, { method, handle: handlers[name] as Served['handle'] });
  }

  readonly handle: HttpHandler = (request, response) => {
    if (this.otherwise && !request.url?.startsWith('/postrider.')) {
      this.otherwise(request, response);
      return;
    }
    const exchange = new Exchange(request, response);
    const serving = this.#serve(exchange)
      .catch((error: unknown) => exchange.refuse(error))
      .finally(() => this.#open.delete(serving));
    this.#open.add(serving);
  };

  async untilAnswered(): Promise<void> {
    await Promise.all(this.#open);
  }

  async #serve(exchange: Exchange): Promise<void> {
    const { path, request } = exchange;
    const served = this.#served.get(path);
    const isDownload = path === attachmentService.Download.path;
    const verb = isDownload ? 'GET' : 'POST';
    const refuse = (text: string, httpStatus?: number): void =>
      exchange.refuse(new PostriderError('unsupported', text), httpStatus);
    if (!served)
      refuse(`This gateway has no call at ${quoted(path)}: POST to /postrider.v1.SERVICE/METHOD`, 404);
    else if (request.method !== verb) refuse(`Use ${verb} for this call`, 405);
    else if (isDownload) await download(served, exchange);
    else if (path === attachmentService.Upload.path) await upload(served, exchange);
    else if (served.method.requestStream || served.method.responseStream)
      refuse('That call streams, which needs gRPC. Mail can be read with MailService/Fetch');
    else await this.#unary(served, exchange);
  }

  async #unary(served: Served, exchange: Exchange): Promise<void> {
    const { path, request } = exchange;
    const type = request.headers['content-type']?.split(';')[0]?.trim().toLowerCase();
    if (type !== JSON_TYPE && type !== PROTO_TYPE) {
      exchange.refuse(new PostriderError('invalid', `Send the header "content-type: ${JSON_TYPE}"`), 415);
      return;
    }
    const codec = type === JSON_TYPE ? await loadCodec() : undefined;
    const body = await bodyOf(exchange, this.#mostBytes * (codec ? JSON_FACTOR : 1));
    const fields = requestIn(codec?.requestFromJson(path, body) ?? body, served);
    const response = await responseOf(served, exchange.newCall(fields), exchange);
    if (response) exchange.answer(type, codec?.responseToJson(path, response) ?? response);
  }
}

async function bodyOf(exchange: Exchange, mostBytes: number): Promise<Buffer> {
  function assertFits(bytes: number): void {
    if (bytes <= mostBytes) return;
    const subject = 'limits.messageBytes';
    throw new PostriderError('invalid', `The request is too large: over ${mostBytes} bytes (${subject})`, {
      reason: 'too_large',
      subject,
    });
  }
  assertFits(Number(exchange.request.headers['content-length'] ?? 0));
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of exchange.body()) {
    assertFits((bytes += chunk.length));
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function requestIn(bytes: Buffer, { method }: Served): unknown {
  try {
    return method.requestDeserialize(bytes);
  } catch (cause) {
    throw new PostriderError('invalid', `That is no request of ${method.path}: ${messageOf(cause)}`);
  }
}

/** The body is the file, whatever its type. */
async function upload(served: Served, exchange: Exchange): Promise<void> {
  const name = exchange.query.get('name');
  if (name === null)
    throw new PostriderError('invalid', 'Send the file as the body, and name it with ?name=');
  const codec = await loadCodec();
  async function* iterator() {
    yield { name, chunk: Buffer.alloc(0) };
    for await (const chunk of exchange.body()) yield { chunk };
  }
  const response = await responseOf(served, Object.assign(exchange.newCall(), { iterator }), exchange);
  if (response) exchange.answer(JSON_TYPE, codec.responseToJson(exchange.path, response));
}

function download({ handle }: Served, exchange: Exchange): Promise<void> {
  const { response } = exchange;
  // Not before the first bytes, so that a refusal still gets its own status.
  const begin = (): void =>
    exchange.begin(200, { 'content-type': 'application/octet-stream', 'content-disposition': 'attachment' });
  return new Promise((resolve) => {
    const call = Object.assign(exchange.newCall({ id: exchange.query.get('id') ?? '' }), {
      sendMetadata: () => undefined,
      write({ chunk }: { chunk: Uint8Array }, onTaken: () => void) {
        begin();
        response.write(chunk, onTaken);
      },
      end() {
        begin();
        response.end();
        resolve();
      },
    });
    handle(
      call.on('error', (error: StatusObject) => {
        exchange.fail(error);
        resolve();
      }),
    );
  });
}
