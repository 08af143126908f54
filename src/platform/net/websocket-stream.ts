import { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';

/** A reader sees a message only when it is whole, and both ends judge a slow link by the bytes that they see. */
const MESSAGE_BYTES = 32 * 1024;

/** What passes is encrypted, so it would not compress. */
export const WEBSOCKET_OPTIONS = { perMessageDeflate: false, maxPayload: 32 * MESSAGE_BYTES };

/** An open WebSocket as a stream of bytes. Call it before the next tick, or the first message is missed. */
export function streamOf(webSocket: WebSocket): Duplex {
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => webSocket.resume(),
    writev(chunks, done) {
      let bytes = Buffer.concat(chunks.map(({ chunk }) => chunk as Buffer));
      for (; bytes.length > MESSAGE_BYTES; bytes = bytes.subarray(MESSAGE_BYTES))
        webSocket.send(bytes.subarray(0, MESSAGE_BYTES));
      webSocket.send(bytes, done);
    },
    final(done) {
      webSocket.close();
      done();
    },
    destroy(error, done) {
      webSocket.terminate();
      done(error);
    },
  });
  webSocket.on('message', (bytes) => stream.push(bytes) || webSocket.pause());
  webSocket.on('error', (error) => stream.destroy(error)).on('close', () => stream.push(null));
  // Its users learn of a failure from `close`.
  return stream.on('error', () => undefined);
}
