import type { Socket } from 'node:net';
import type { Service } from '../../platform/async/service.js';

const TICK_MS = 5000;
/** Half a minute, which is three of the gateway's pings. */
const SILENT_TICKS = 6;
/** A client that is sent a lot answers only once for every 32 KiB that it has received. */
const BACKLOG = { bytes: 16_384, silentTicks: 60 };

interface Connection {
  socket: Socket;
  isGrpc: boolean;
  read: number;
  written: number;
  /** What had been written at the tick before the client last sent anything. */
  writtenBefore: number;
  silentTicks: number;
}

/** As gRPC gives it. */
const peerOf = ({ remoteAddress = '', remotePort }: Socket): string => `${remoteAddress}:${remotePort ?? ''}`;

/**
 * Keeps the port's connections, and ends those of gRPC that have gone silent, with their streams and waiting claims.
 * Any byte counts as an answer to a ping, since on a slow link the answer itself waits behind other data.
 */
export class Connections implements Service {
  readonly #byPeer = new Map<string, Connection>();
  #timer: NodeJS.Timeout | undefined;

  start(): void {
    this.#timer = setInterval(() => this.#byPeer.forEach(closeIfSilent), TICK_MS).unref();
  }

  /** Ends them all, but those of gRPC, whose own server does that. */
  stop(): Promise<void> {
    clearInterval(this.#timer);
    for (const { socket, isGrpc } of this.#byPeer.values()) if (!isGrpc) socket.destroy();
    return Promise.resolve();
  }

  add(socket: Socket): void {
    const peer = peerOf(socket);
    this.#byPeer.set(peer, { socket, isGrpc: false, read: 0, written: 0, writtenBefore: 0, silentTicks: 0 });
    socket.once('close', () => this.#byPeer.get(peer)?.socket === socket && this.#byPeer.delete(peer));
  }

  /** `socket` may be a layer above the one that was added. */
  markAsGrpc(socket: Socket): void {
    const connection = this.#byPeer.get(peerOf(socket));
    if (connection) connection.isGrpc = true;
  }

  bytesFrom(peer: string): number {
    return this.#byPeer.get(peer)?.socket.bytesRead ?? 0;
  }
}

function closeIfSilent(connection: Connection): void {
  const { socket, isGrpc, read, written } = connection;
  if (!isGrpc) return;
  [connection.read, connection.written] = [socket.bytesRead, socket.bytesWritten];
  if (connection.read !== read) {
    [connection.writtenBefore, connection.silentTicks] = [written, 0];
    return;
  }
  const hasBacklog = connection.written - connection.writtenBefore > BACKLOG.bytes;
  if (++connection.silentTicks >= (hasBacklog ? BACKLOG.silentTicks : SILENT_TICKS)) socket.destroy();
}
