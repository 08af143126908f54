import { EventEmitter, once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { PostriderError } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { noteWakeFailing } from '../kit/wake-problem.js';
import { paneOfParent } from '../../tmux/own-pane.js';
import type { ClientSession, SessionState } from '../port.js';
import { onLines, sendLine } from './plugin-channel.js';

const WAKE_WITHIN_MS = 20_000;
const UNREACHABLE = "Postrider's plugin in OpenCode cannot be reached";

/** An OpenCode window, through our plugin in it. */
export class PluginSession extends EventEmitter<{ change: [] }> implements ClientSession {
  ownsPane = false;
  state: SessionState | undefined;
  readonly #path: string;
  readonly #log: Logger;
  readonly #answers = new EventEmitter<{ answer: [error?: string] }>();
  #socket: Socket | undefined;

  constructor(path: string, log: Logger) {
    super();
    this.#path = path;
    this.#log = log;
  }

  async start(): Promise<void> {
    this.ownsPane = (await paneOfParent()) !== undefined;
    const socket = (this.#socket = connect(this.#path));
    onLines(socket, (line) => {
      if (line.type === 'state') this.#become(line.state);
      if (line.type === 'woken') this.#answers.emit('answer', line.error);
    });
    socket.on('close', () => {
      if (this.#socket) noteWakeFailing(this.#log, this, { client: 'opencode', cause: UNREACHABLE });
      this.#become(undefined);
      this.#answers.emit('answer', UNREACHABLE);
    });
    await once(this, 'change', { signal: AbortSignal.timeout(WAKE_WITHIN_MS) }).catch(() => undefined);
  }

  stop(): Promise<void> {
    this.#socket?.destroy();
    this.#socket = undefined;
    this.#log.problems.delete(this);
    return Promise.resolve();
  }

  async wake(text: string): Promise<void> {
    if (!this.#socket?.writable) throw new PostriderError('wrong_state', UNREACHABLE);
    sendLine(this.#socket, { type: 'wake', text });
    const answer = once(this.#answers, 'answer', { signal: AbortSignal.timeout(WAKE_WITHIN_MS) });
    const [error] = (await answer.catch(() => ["Postrider's plugin in OpenCode does not answer"])) as [
      string?,
    ];
    if (error !== undefined) throw new PostriderError('wrong_state', error);
  }

  #become(state: SessionState | undefined): void {
    this.state = state;
    this.emit('change');
  }
}
