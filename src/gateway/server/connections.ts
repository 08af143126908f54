import { once } from 'node:events';
import { createServer as createPlainServer, type Server as Listener, type Socket } from 'node:net';
import { createServer } from 'node:tls';
import { type Server, ServerCredentials } from '@grpc/grpc-js';
import type { Service } from '../../platform/async/service.js';
import { splitAddress } from '../../platform/net/address.js';
import { type ServerCertificate, serveWith } from '../../platform/net/tls-server.js';

const TICK_MS = 5000;
/** Half a minute, which is three of the gateway's pings. */
const SILENT_TICKS = 6;
/** A client that is sent a lot answers only once for every 32 KiB that it has received. */
const BACKLOG = { bytes: 16_384, silentTicks: 60 };

interface Connection {
  socket: Socket;
  read: number;
  written: number;
  /** What had been written at the tick before the client last sent anything. */
  writtenBefore: number;
  silentTicks: number;
}

export interface ListenOptions {
  address: string;
  /** Without one there is no TLS, which is only for loopback. */
  certificate: ServerCertificate | undefined;
}

/**
 * Accepts clients' connections, and ends those that have gone silent, with their streams and waiting claims.
 * Any byte counts as an answer to a ping, since on a slow link the answer itself waits behind other data.
 */
export class Connections implements Service {
  readonly #server: Server;
  readonly #options: ListenOptions;
  readonly #byPeer = new Map<string, Connection>();
  #listener: Listener | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(server: Server, options: ListenOptions) {
    this.#server = server;
    this.#options = options;
  }

  /** grpc-js hides its sockets and cannot change its certificate, so we listen and terminate TLS for it. */
  async start(): Promise<void> {
    const { address, certificate } = this.#options;
    const injector = this.#server.createConnectionInjector(ServerCredentials.createInsecure());
    const inject = (socket: Socket): void => injector.injectConnection(socket);
    const listener = certificate
      ? serveWith(certificate, (keys) =>
          createServer({ ...keys, ALPNProtocols: ['h2'], noDelay: true, handshakeTimeout: 10_000 }, inject),
        ).on('tlsClientError', (_error, socket) => socket.destroy())
      : createPlainServer({ noDelay: true }, inject);
    listener.on('connection', this.#add);
    await once(listener.listen(splitAddress(address)), 'listening');
    this.#listener = listener;
    this.#timer = setInterval(() => this.#byPeer.forEach(closeIfSilent), TICK_MS).unref();
  }

  /** Accepts no more connections. The gRPC server ends those that are open. */
  stop(): Promise<void> {
    this.#listener?.close();
    clearInterval(this.#timer);
    return Promise.resolve();
  }

  /** `peer` is the address and port, as gRPC gives them. */
  bytesFrom(peer: string): number {
    return this.#byPeer.get(peer)?.socket.bytesRead ?? 0;
  }

  readonly #add = (socket: Socket): void => {
    const peer = `${socket.remoteAddress ?? ''}:${socket.remotePort ?? ''}`;
    this.#byPeer.set(peer, { socket, read: 0, written: 0, writtenBefore: 0, silentTicks: 0 });
    socket.once('close', () => this.#byPeer.get(peer)?.socket === socket && this.#byPeer.delete(peer));
  };
}

function closeIfSilent(connection: Connection): void {
  const { socket, read, written } = connection;
  [connection.read, connection.written] = [socket.bytesRead, socket.bytesWritten];
  if (connection.read !== read) {
    [connection.writtenBefore, connection.silentTicks] = [written, 0];
    return;
  }
  const hasBacklog = connection.written - connection.writtenBefore > BACKLOG.bytes;
  if (++connection.silentTicks >= (hasBacklog ? BACKLOG.silentTicks : SILENT_TICKS)) socket.destroy();
}
