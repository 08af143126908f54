import type { Socket } from 'node:net';

const TICK_MS = 5000;
/** Half a minute, which is three of the gateway's pings. */
const SILENT_TICKS = 6;
/** A client that is sent a lot answers only once for every 32 KiB that it has received. */
const BACKLOG = { bytes: 16_384, silentTicks: 60 };

interface Connection {
  socket: Socket;
  read: number;
  written: number;
  /** What had been written at the tick before it was last heard. */
  writtenBefore: number;
  silentTicks: number;
}

/**
 * Ends the connections of clients that have silently gone, and with them their streams and waiting claims.
 * Any byte counts as an answer to a ping, which on a slow link waits behind whatever is under way.
 */
export class Connections {
  readonly #byPeer = new Map<string, Connection>();
  readonly #timer = setInterval(() => this.#byPeer.forEach(check), TICK_MS).unref();

  readonly add = (socket: Socket): void => {
    const peer = `${socket.remoteAddress ?? ''}:${socket.remotePort ?? ''}`;
    this.#byPeer.set(peer, { socket, read: 0, written: 0, writtenBefore: 0, silentTicks: 0 });
    socket.once('close', () => this.#byPeer.get(peer)?.socket === socket && this.#byPeer.delete(peer));
  };

  /** `peer` is as gRPC gives it. */
  bytesFrom(peer: string): number {
    return this.#byPeer.get(peer)?.socket.bytesRead ?? 0;
  }

  close(): void {
    clearInterval(this.#timer);
  }
}

function check(connection: Connection): void {
  const { socket, read, written } = connection;
  [connection.read, connection.written] = [socket.bytesRead, socket.bytesWritten];
  if (connection.read !== read) {
    [connection.writtenBefore, connection.silentTicks] = [written, 0];
    return;
  }
  const hasBacklog = connection.written - connection.writtenBefore > BACKLOG.bytes;
  if (++connection.silentTicks >= (hasBacklog ? BACKLOG.silentTicks : SILENT_TICKS)) socket.destroy();
}
