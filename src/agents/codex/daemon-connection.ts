// Codex's daemon speaks JSON-RPC in a WebSocket, on a Unix socket in Codex's home.
import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { WebSocket } from 'ws';
import { z } from 'zod';
import { release } from '../../config/environment.js';
import { attempt, messageOf, PostriderError } from '../../core/errors.js';
import { targetOf } from '../kit/settings-files.js';

const TIMEOUT_MS = 10_000;

const messageSchema = z.object({
  id: z.unknown().optional(),
  method: z.string().optional(),
  params: z.unknown().optional(),
  result: z.unknown().optional(),
  error: z.object({ message: z.string() }).optional(),
});
type DaemonMessage = z.infer<typeof messageSchema>;
type NotificationListener = (method: string, params: unknown) => void;

export class DaemonConnection {
  readonly #socket: WebSocket;
  readonly #calls = new Map<unknown, (answer: DaemonMessage) => void>();
  #lastId = 0;

  static async open(codexHome: string, onNotification?: NotificationListener): Promise<DaemonConnection> {
    // It is a link to a path that is short enough for a socket.
    const path = targetOf(join(codexHome, 'app-server-control', 'app-server-control.sock'));
    const options = { createConnection: () => connect(path), handshakeTimeout: TIMEOUT_MS };
    const socket = new WebSocket('ws://localhost/', { ...options, perMessageDeflate: false });
    const connection = new DaemonConnection(socket, onNotification);
    try {
      await once(socket, 'open');
      const clientInfo = { name: 'postrider', version: release() };
      await connection.call('initialize', { clientInfo, capabilities: { experimentalApi: true } });
      socket.send(JSON.stringify({ method: 'initialized' }));
      return connection;
    } catch (cause) {
      connection.close();
      throw new PostriderError('wrong_state', `Cannot talk to Codex's daemon: ${messageOf(cause)}`, {
        cause,
      });
    }
  }

  private constructor(socket: WebSocket, onNotification?: NotificationListener) {
    this.#socket = socket;
    // A `close` follows each error.
    socket.on('error', () => undefined);
    socket.on('close', () => {
      for (const answer of this.#calls.values()) answer({ error: { message: 'the connection closed' } });
    });
    socket.on('message', (data: Buffer) => {
      const message = attempt(() => messageSchema.parse(JSON.parse(data.toString())));
      // The daemon's own requests, as for an approval, are for the window to answer.
      if (message?.method !== undefined) onNotification?.(message.method, message.params);
      else if (message) this.#calls.get(message.id)?.(message);
    });
  }

  get isOpen(): boolean {
    return this.#socket.readyState === WebSocket.OPEN;
  }

  call(method: string, params: object): Promise<unknown> {
    const id = ++this.#lastId;
    return new Promise((resolve, reject) => {
      const answer = ({ result, error }: DaemonMessage): void => {
        clearTimeout(timer);
        this.#calls.delete(id);
        if (error) reject(new PostriderError('wrong_state', `Codex's ${method} failed: ${error.message}`));
        else resolve(result);
      };
      const timer = setTimeout(answer, TIMEOUT_MS, { error: { message: 'no answer' } });
      this.#calls.set(id, answer);
      this.#socket.send(JSON.stringify({ id, method, params }), (error) => error && answer({ error }));
    });
  }

  close(): void {
    this.#socket.terminate();
  }
}
