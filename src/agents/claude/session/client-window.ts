import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { join } from 'node:path';
import { environment } from '../../../config/environment.js';
import { messageOf, PostriderError } from '../../../core/errors.js';
import {
  type ClaudeSessionRecord,
  sessionRecordOf,
} from '../../../layouts/claude-teams/files/session-records.js';
import { pause } from '../../../platform/async/abort.js';
import type { Service } from '../../../platform/async/service.js';
import { FolderWatch } from '../../../platform/fs/folder-watch.js';
import { type HookEvent, HookListener } from '../../kit/hook-channel.js';
import type { SessionContext, SessionState } from '../../port.js';
import { configFolder } from '../places.js';
import { whyNotBySocket, writeToSession } from './session-socket.js';
import { endOfTranscript, isInTranscript, lastTurnEndOf, type TranscriptPlace } from './transcript.js';
import { TurnState } from './turn-state.js';

const RESCAN_MS = 500;
/** The client takes 30 messages at once and then one in 2 s, and silently drops any more. */
const BURST = 28;
const REFILL_MS = 2020;
/** A session that stays idle for this long after a message has dropped it. */
export const ARRIVAL_MS = 5000;
export const NOT_TAKEN = 'Claude Code did not take a message from its socket';

/** The client's process that started this one. It emits `change` with its state or its session's id. */
export class ClientWindow extends EventEmitter<{ change: [] }> implements Service {
  readonly pid = process.ppid;
  state: SessionState | undefined;
  /** The client waits for this before it calls its model. */
  onPrompt: (() => Promise<void>) | undefined;
  readonly #context: SessionContext;
  readonly #turn = new TurnState();
  readonly #hooks: HookListener;
  #record: ClaudeSessionRecord | undefined;
  #lastPrompt = '';
  /** A prompt hook alone proves nothing: another hook may block the prompt, or the client may be killed. */
  #answeredPrompt = '';
  /** When a whole burst may be written again. */
  #restedAt = 0;
  #watch: FolderWatch | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(context: SessionContext) {
    super();
    this.#context = context;
    this.#hooks = new HookListener({ home: context.home, client: 'claude' }, (event) => this.#onHook(event));
  }

  get sessionId(): string {
    return this.#record?.sessionId ?? environment('CLAUDE_CODE_SESSION_ID') ?? '';
  }

  get kind(): string | undefined {
    return this.#record?.kind;
  }

  async start(): Promise<void> {
    const { log, project } = this.#context;
    // The client's own record is enough to go on with.
    if (project)
      await this.#hooks
        .start()
        .catch((error: unknown) => log.warn({ cause: messageOf(error) }, 'Cannot hear hooks'));
    this.#watch = new FolderWatch(join(configFolder(), 'sessions'), this.refresh, { backend: 'native', log });
    this.#timer = setInterval(this.refresh, RESCAN_MS);
    this.refresh();
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.all([this.#watch?.close(), this.#hooks.stop()]);
  }

  readonly refresh = (): void => {
    const before = [this.state, this.sessionId];
    this.#record = sessionRecordOf(configFolder(), this.pid) ?? this.#record;
    this.state = this.#turn.stateWith(this.#record ?? {}, () => lastTurnEndOf(this.sessionId));
    if (this.state !== before[0] || this.sessionId !== before[1]) this.emit('change');
  };

  /** Whether a text with that mark has joined the conversation since `place`. */
  async hasHeard(mark: string, place: TranscriptPlace): Promise<boolean> {
    return this.#answeredPrompt.includes(mark) || isInTranscript(mark, place);
  }

  msUntilWritable(): number {
    return Math.max(0, Math.ceil(this.#restedAt - performance.now() - (BURST - 1) * REFILL_MS));
  }

  async write(text: string): Promise<void> {
    const waitMs = this.msUntilWritable();
    this.#restedAt = Math.max(this.#restedAt, performance.now()) + REFILL_MS;
    if (waitMs > 0) await pause(waitMs);
    await writeToSession(text);
  }

  /** Throws unless the session takes it. */
  async nudge(text: string): Promise<void> {
    const blocker = whyNotBySocket(this.#context.folder);
    if (blocker) throw new PostriderError('wrong_state', blocker.reason);
    // The client drops a message that is the same as the last.
    const [mark, place] = [randomUUID().slice(0, 8), endOfTranscript(this.sessionId)];
    await this.write(`${text} (${mark})`);
    const giveUpAt = performance.now() + ARRIVAL_MS;
    while (performance.now() < giveUpAt) {
      if (this.state === 'working' || (await this.hasHeard(mark, place))) return;
      await pause(100);
    }
    throw new PostriderError('wrong_state', NOT_TAKEN);
  }

  async #onHook(event: HookEvent): Promise<undefined> {
    if (event.hook_event_name === 'Stop') this.#answeredPrompt = this.#lastPrompt;
    this.#turn.onHook(event);
    this.refresh();
    if (typeof event.prompt !== 'string') return;
    this.#lastPrompt = event.prompt;
    await this.onPrompt?.();
  }
}
