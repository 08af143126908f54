import { once } from 'node:events';
import { createServer as createHttpServer, IncomingMessage } from 'node:http';
import { createServer, type Server as Listener, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { createServer as createTlsServer, type SecureContextOptions, type TLSSocket } from 'node:tls';
import type { Server } from '@grpc/grpc-js';
import { KIB } from '../../core/mail/limits.js';
import { SECOND } from '../../core/text/duration.js';
import { WEBSOCKET_PATHS } from '../../dialing/routes.js';
import type { Service } from '../../platform/async/service.js';
import { splitAddress } from '../../platform/net/address.js';
import { keysOf, type ServerCertificate, serveWith } from '../../platform/net/tls-server.js';
import type { HttpHandler } from '../http/exchange.js';
import { Connections } from './connections.js';
import { http2Server } from './http2-server.js';
import { acceptWebSocket, carryToNats, type NatsBackend, refuseWebSocket } from './websockets.js';

const HANDSHAKE_MS = 30 * SECOND;
const TLS_HANDSHAKE = 0x16;
const HTTP2_PREFACE = 'PRI';
/** More than one read. A socket that has stopped reading when it is handed to HTTP/2 would not start again. */
const BUFFER_BYTES = 128 * KIB;

export interface PortOptions extends NatsBackend {
  address: string;
  /** Without one there is no TLS, which is only for loopback. */
  certificate: ServerCertificate | undefined;
  /** Of a reverse proxy or tunnel in front, which may speak HTTP/1.1 in the clear. */
  url?: string;
}

/** Some clients offer an upgrade to HTTP/2 with each call, and Node would take that call for a WebSocket's. */
class WebSocketsOnly extends IncomingMessage {
  declare isOffered: boolean;

  get upgrade(): boolean {
    return this.isOffered && this.headers.upgrade?.toLowerCase() === 'websocket';
  }

  set upgrade(isOffered: boolean) {
    this.isOffered = isOffered;
  }
}

/** Leaves the bytes in the socket. */
function whenFirstBytesCome(socket: Socket, listener: (start: Buffer) => void): void {
  const timer = setTimeout(() => socket.destroy(), HANDSHAKE_MS).unref();
  socket.on('readable', function look() {
    const start = socket.read(HTTP2_PREFACE.length) as Buffer | null;
    if (!start) return;
    clearTimeout(timer);
    socket.off('readable', look).unshift(start);
    listener(start);
  });
}

/** The one port. It tells TLS, gRPC, HTTP and WebSockets apart, and hands each to its server. */
export class Port implements Service {
  readonly connections = new Connections();
  readonly #options: PortOptions;
  readonly #prefix: string;
  readonly #serveHttp2: (socket: Socket) => void;
  readonly #http;
  readonly #tls;
  #listener: Listener | undefined;

  constructor(grpc: Server, handleHttp: HttpHandler, options: PortOptions) {
    const { certificate, url } = (this.#options = options);
    this.#prefix = url ? new URL(url).pathname.replace(/\/$/, '') : '';
    const handle: HttpHandler = (request, response) => handleHttp(this.#withoutPrefix(request), response);
    this.#serveHttp2 = http2Server(grpc, handle);
    // An upload may take any time, as long as it moves.
    this.#http = createHttpServer(
      { IncomingMessage: WebSocketsOnly, requestTimeout: 0, headersTimeout: HANDSHAKE_MS },
      handle,
    );
    this.#http.on('upgrade', this.#upgrade);
    this.#tls =
      certificate &&
      serveWith(certificate, (keys) =>
        tlsServer(keys, (socket) =>
          socket.alpnProtocol === 'h2' ? this.#toHttp2(socket) : this.#toHttp1(socket),
        ),
      );
  }

  async start(): Promise<void> {
    const listener = createServer({ noDelay: true, highWaterMark: BUFFER_BYTES }, this.#accept);
    await once(listener.listen(splitAddress(this.#options.address)), 'listening');
    this.#listener = listener;
    // That starts its checks of time limits.
    this.#http.emit('listening');
    this.connections.start();
  }

  /** Open connections stay. */
  stopListening(): void {
    this.#listener?.close();
  }

  stop(): Promise<void> {
    this.#http.close();
    return this.connections.stop();
  }

  readonly #accept = (socket: Socket): void => {
    this.connections.add(socket.on('error', () => undefined));
    whenFirstBytesCome(socket, (start) => {
      const [tls, isHttp2] = [this.#tls, start.toString() === HTTP2_PREFACE];
      if (tls && start[0] === TLS_HANDSHAKE) tls.emit('connection', socket);
      else if (tls && (isHttp2 || !this.#options.url)) socket.destroy();
      else if (isHttp2) this.#toHttp2(socket);
      else this.#toHttp1(socket);
    });
  };

  #toHttp1(socket: Socket): void {
    this.#http.emit('connection', socket);
  }

  #toHttp2(socket: Socket): void {
    this.connections.markAsGrpc(socket);
    this.#serveHttp2(socket);
  }

  /** Some reverse proxies take their path off, and some leave it on. */
  #withoutPrefix<Request extends { url?: string }>(request: Request): Request {
    if (request.url?.startsWith(`${this.#prefix}/`)) request.url = request.url.slice(this.#prefix.length);
    return request;
  }

  readonly #upgrade = (request: IncomingMessage, socket: Duplex, head: Buffer): void => {
    const upgrade = { request, socket: socket.on('error', () => undefined), head };
    const { certificate } = this.#options;
    const path = this.#withoutPrefix(request).url;
    if (path === WEBSOCKET_PATHS.nats) void carryToNats(upgrade, this.#options);
    else if (path !== WEBSOCKET_PATHS.grpc)
      refuseWebSocket(socket, 404, 'the hub has no such path: check its --url');
    else if (!certificate)
      refuseWebSocket(socket, 404, 'the hub has no TLS to protect a tunnel: start it with --url');
    else acceptWebSocket(upgrade, (stream) => this.#serveInside(stream, request.socket, certificate));
  };

  /** The pinned TLS ends here, so whatever has carried the WebSocket has read nothing. */
  #serveInside(stream: Duplex, { remoteAddress, remotePort }: Socket, certificate: ServerCertificate): void {
    tlsServer(keysOf(certificate), (socket) => {
      socket.once('close', () => stream.destroy());
      // `connections` knows it by those of the socket outside.
      this.#toHttp2(
        Object.defineProperties(socket, {
          remoteAddress: { value: remoteAddress },
          remotePort: { value: remotePort },
        }),
      );
    })
      .on('tlsClientError', () => stream.destroy())
      .emit('connection', stream);
  }
}

/** HTTP/2 comes first, since some gRPC clients offer both. */
function tlsServer(keys: SecureContextOptions, onSecure: (socket: TLSSocket) => void) {
  const options = { ...keys, ALPNProtocols: ['h2', 'http/1.1'], handshakeTimeout: HANDSHAKE_MS };
  return createTlsServer(options, onSecure).on('tlsClientError', (_error, socket) => socket.destroy());
}
