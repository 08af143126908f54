import { EventEmitter, once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { PostriderError } from '../../core/errors.js';
import type { ClientSession, SessionState } from '../port.js';
import { onLines, sendLine } from './plugin-channel.js';

const WAKE_WITHIN_MS = 20_000;

/** An OpenCode window, through our plugin in it. */
export class PluginSession extends EventEmitter<{ change: [] }> implements ClientSession {
  readonly ownsPane = true;
  state: SessionState | undefined;
  readonly #path: string | undefined;
  readonly #answers = new EventEmitter<{ answer: [error?: string] }>();
  #socket: Socket | undefined;

  /** With no path, something other than the plugin has started this server. */
  constructor(path: string | undefined) {
    super();
    this.#path = path;
  }

  /** Without the plugin the tools still work, and `wake` says what is wrong. */
  async start(): Promise<void> {
    if (this.#path === undefined) return;
    const socket = (this.#socket = connect(this.#path));
    onLines(socket, (line) => {
      if (line.type === 'state') this.#become(line.state);
      if (line.type === 'woken') this.#answers.emit('answer', line.error);
    });
    socket.on('close', () => {
      this.#become(undefined);
      this.#answers.emit('answer', "Postrider's plugin in OpenCode has closed its connection");
    });
    await once(this, 'change', { signal: AbortSignal.timeout(WAKE_WITHIN_MS) }).catch(() => undefined);
  }

  stop(): Promise<void> {
    this.#socket?.destroy();
    return Promise.resolve();
  }

  async wake(text: string): Promise<void> {
    if (!this.#socket?.writable)
      throw new PostriderError('wrong_state', "Postrider's plugin in OpenCode cannot be reached");
    sendLine(this.#socket, { type: 'wake', text });
    const answer = once(this.#answers, 'answer', { signal: AbortSignal.timeout(WAKE_WITHIN_MS) });
    const [error] = (await answer.catch(() => ["Postrider's plugin in OpenCode does not answer"])) as [string?];
    if (error !== undefined) throw new PostriderError('wrong_state', error);
  }

  #become(state: SessionState | undefined): void {
    this.state = state;
    this.emit('change');
  }
}
