import { once } from 'node:events';
import { type IncomingMessage, STATUS_CODES } from 'node:http';
import { connect, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { WebSocketServer } from 'ws';
import { SECOND } from '../../core/text/duration.js';
import { HOSTS_KEY_HEADER, hostsKeyOf, REFUSAL_HEADER } from '../../dialing/routes.js';
import { hashOf } from '../../identity/secrets.js';
import { splitAddress } from '../../platform/net/address.js';
import { streamOf, WEBSOCKET_OPTIONS } from '../../platform/net/websocket-stream.js';

export interface NatsBackend {
  /** The servers that hosts' WebSockets lead to, in order of preference. */
  nats: string[];
  hubKey: string;
}

interface Upgrade {
  request: IncomingMessage;
  socket: Duplex;
  head: Buffer;
}

const webSockets = new WebSocketServer({ ...WEBSOCKET_OPTIONS, noServer: true, clientTracking: false });

export function acceptWebSocket({ request, socket, head }: Upgrade, onOpen: (stream: Duplex) => void): void {
  webSockets.handleUpgrade(request, socket, head, (webSocket) => onOpen(streamOf(webSocket)));
}

export function refuseWebSocket(socket: Duplex, status: number, reason: string): void {
  const lines = [`HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}`, `${REFUSAL_HEADER}: ${reason}`];
  socket.end([...lines, 'connection: close', 'content-length: 0', '', ''].join('\r\n'), () =>
    socket.destroy(),
  );
}

async function connectToFirst(addresses: string[]): Promise<Socket | undefined> {
  for (const address of addresses) {
    const socket = connect({ ...splitAddress(address), noDelay: true }).on('error', () => undefined);
    try {
      await once(socket, 'connect', { signal: AbortSignal.timeout(2 * SECOND) });
      return socket;
    } catch {
      socket.destroy();
    }
  }
  return undefined;
}

/** Only passes bytes on: the host's TLS and its login end at nats-server, as they would on that port. */
export async function carryToNats(upgrade: Upgrade, { nats, hubKey }: NatsBackend): Promise<void> {
  const { request, socket } = upgrade;
  if (hashOf(String(request.headers[HOSTS_KEY_HEADER])) !== hashOf(hostsKeyOf(hubKey))) {
    refuseWebSocket(socket, 403, 'this is not the hub that the host has joined');
    return;
  }
  const server = await connectToFirst(nats);
  if (!server || socket.destroyed) {
    server?.destroy();
    refuseWebSocket(socket, 503, "the hub's nats-server is away");
    return;
  }
  socket.once('close', () => server.destroy());
  acceptWebSocket(upgrade, (stream) => {
    stream.pipe(server).pipe(stream);
    // The server's last words may say why it has closed, so they are sent before the WebSocket closes.
    server.once('close', () => stream.end().resume());
    stream.once('close', () => server.destroy());
  });
}
