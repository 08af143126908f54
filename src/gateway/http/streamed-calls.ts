// The calls that stream in gRPC, and that plain HTTP serves all the same.
import type { StatusObject } from '@grpc/grpc-js';
import { PostriderError } from '../../core/errors.js';
import { KIB } from '../../core/mail/limits.js';
import type { Exchange } from './exchange.js';
import { JSON_TYPE, loadCodec, requestIn, responseOf, type Served } from './served.js';

const STREAM_TYPE = 'application/connect+proto';
/** In a stream, each message follows a byte of flags and four of its length. */
const HEAD_BYTES = 5;
const END_OF_STREAM = 2;

/** The body is the file, whatever its type. */
export async function upload(served: Served, exchange: Exchange): Promise<void> {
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

export function download({ handle }: Served, exchange: Exchange): Promise<void> {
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

function framed(message: Buffer, flags = 0): Buffer {
  const head = Buffer.alloc(HEAD_BYTES, flags);
  head.writeUInt32BE(message.length, 1);
  return Buffer.concat([head, message]);
}

/** Reflection as a stream of the Connect protocol, which is how `buf curl` learns of the calls. */
export async function reflect(served: Served, exchange: Exchange): Promise<void> {
  const { request, response } = exchange;
  if (request.headers['content-type'] !== STREAM_TYPE)
    throw new PostriderError('invalid', `Reflection needs gRPC, or ${STREAM_TYPE}`);
  let written: Promise<unknown> | undefined;
  function write(answer: unknown): void {
    written = new Promise((resolve) =>
      response.write(framed(served.method.responseSerialize(answer)), resolve),
    );
  }
  const call = Object.assign(exchange.newCall(), { write });
  served.handle(call);
  exchange.begin(200, { 'content-type': STREAM_TYPE });
  let rest = Buffer.alloc(0);
  for await (const chunk of exchange.body()) {
    for (rest = Buffer.concat([rest, chunk]); rest.length >= HEAD_BYTES && !call.cancelled;) {
      const end = HEAD_BYTES + rest.readUInt32BE(1);
      if (end > 64 * KIB) throw new PostriderError('invalid', 'The request is too large');
      if (rest.length < end) break;
      call.emit('data', requestIn(rest.subarray(HEAD_BYTES, end), served));
      rest = rest.subarray(end);
      await written;
    }
  }
  response.end(framed(Buffer.from('{}'), END_OF_STREAM));
}
