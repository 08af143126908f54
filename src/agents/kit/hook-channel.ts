// The way from a client's hook to the MCP server of the same session: one JSON line each way, on a Unix socket.
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, renameSync, rmSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { PostriderError } from '../../core/errors.js';
import type { Service } from '../../platform/async/service.js';
import { statOf } from '../../platform/fs/confined-files.js';

/** What the client gave the hook on stdin. Clients name the event in `hook_event_name`. */
export type HookEvent = Record<string, unknown>;

export interface HookAddress {
  home: string;
  client: string;
  /** The id of the client's process, or the project's folder if hooks and servers have different parents. */
  session: number | string;
}

/** What it returns is printed by the hook, as JSON. */
type HookHandler = (event: HookEvent) => object | undefined | Promise<object | undefined>;

/** The least that any system allows. A longer path would be cut short without an error. */
const LONGEST_SOCKET_PATH = 103;

/** Not under TMPDIR, which a client may give to its hooks and not to its servers. */
function shortFolder(): string {
  const uid = process.getuid?.() ?? 0;
  const folder = `/tmp/postrider-hooks-${uid}`;
  if (!statOf(folder)) mkdirSync(folder, { recursive: true, mode: 0o700 });
  const stats = statOf(folder);
  if (stats?.isDirectory() && stats.uid === uid && (stats.mode & 0o077) === 0) return folder;
  throw new PostriderError('denied', `Hooks need ${folder} to be a folder that only this user can open`);
}

function socketOf({ home, client, session }: HookAddress): string {
  const name = createHash('sha256').update(`${home} ${client} ${session}`).digest('hex').slice(0, 12);
  const path = join(home, 'hooks', name);
  return Buffer.byteLength(path) <= LONGEST_SOCKET_PATH ? path : join(shortFolder(), name);
}

/** Resolves with what the hook is to print. Rejects if no server listens. */
export function sendHookEvent(address: HookAddress, event: HookEvent): Promise<string> {
  const socket = connect(socketOf(address));
  socket.write(`${JSON.stringify(event)}\n`);
  return text(socket);
}

/** Hears the hooks of one session. It misses those that ran before it started. */
export class HookListener implements Service {
  readonly #address: HookAddress;
  readonly #handle: HookHandler;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer((socket) => void this.#serve(socket));
  #bound: { path: string; inode: number | undefined } | undefined;

  /** By default, the session is the process that started this one. */
  constructor(address: Omit<HookAddress, 'session'> & Partial<HookAddress>, handle: HookHandler) {
    this.#address = { session: process.ppid, ...address };
    this.#handle = handle;
  }

  async start(): Promise<void> {
    const path = socketOf(this.#address);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    // Closing removes the name that was listened on, and by then a later server of the session may have `path`.
    const firstPath = join(dirname(path), randomBytes(6).toString('hex'));
    await once(this.#server.listen(firstPath), 'listening');
    this.#bound = { path, inode: statOf(firstPath)?.ino };
    renameSync(firstPath, path);
  }

  async stop(): Promise<void> {
    const bound = this.#bound;
    this.#bound = undefined;
    if (bound && statOf(bound.path)?.ino === bound.inode) rmSync(bound.path, { force: true });
    for (const socket of this.#sockets) socket.destroy();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  async #serve(socket: Socket): Promise<void> {
    this.#sockets.add(socket);
    // A hook may give up before its answer comes.
    socket.on('error', () => undefined).on('close', () => this.#sockets.delete(socket));
    try {
      const lines = createInterface(socket).on('error', () => socket.destroy());
      const [line] = (await once(lines, 'line')) as [string];
      const answer = await this.#handle(JSON.parse(line) as HookEvent);
      socket.end(answer ? JSON.stringify(answer) : '');
    } catch {
      // The hook then prints nothing, and its client goes on.
      socket.destroy();
    }
  }
}
