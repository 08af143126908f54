// Plain `codex` is a window on a daemon that all windows share. The daemon starts one MCP server for each thread,
// with the environment of whichever window came first. Its socket gives the thread's state, and starts a turn.
import { EventEmitter } from 'node:events';
import { z } from 'zod';
import { attempt, messageOf, PostriderError } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { validate } from '../../core/validate.js';
import { pause } from '../../platform/async/abort.js';
import { Loop } from '../../platform/async/loop.js';
import { SERVER_NAME } from '../kit/commands.js';
import { targetOf } from '../kit/settings-files.js';
import { noteWakeFailing } from '../kit/wake-problem.js';
import type { ClientSession, SessionContext, SessionState } from '../port.js';
import { DaemonConnection } from './daemon-connection.js';
import { type Visibility, WindowClaims } from './windows.js';

/** No model is offered it. Each call of a tool tells a server its thread. */
const IDENTIFY = 'postrider_identify';
const CHECK_EVERY_MS = 500;
const RETRY_AFTER_MS = 2000;
const STEP_MS = 100;
const IDENTIFY_WITHIN_MS = 15_000;
const HANDOVER_WITHIN_MS = 3000;

const statusSchema = z.object({ type: z.string(), activeFlags: z.array(z.string()).default([]) });
const changeSchema = z.object({ threadId: z.string(), status: statusSchema });
const loadedSchema = z.object({ data: z.array(z.string()) });
const readSchema = z.object({
  thread: z.object({
    cwd: z.string(),
    status: statusSchema,
    ephemeral: z.boolean().optional(),
    parentThreadId: z.string().nullish(),
  }),
});

function stateOf({ type, activeFlags }: z.infer<typeof statusSchema>): SessionState | undefined {
  if (type === 'active')
    return activeFlags.some((flag) => flag.startsWith('waiting')) ? 'waiting' : 'working';
  if (type === 'notLoaded') return 'gone';
  // After a turn that failed, it takes the next prompt as usual.
  return type === 'idle' || type === 'systemError' ? 'idle' : undefined;
}

async function readThread(daemon: DaemonConnection, threadId: string) {
  return validate(readSchema, await daemon.call('thread/read', { threadId }), "Codex's thread/read").thread;
}

export class DaemonSession extends EventEmitter<{ change: [] }> implements ClientSession {
  readonly ownsPane = false;
  state: SessionState | undefined;
  isSubagent = false;
  readonly #codexHome: string;
  readonly #claims: WindowClaims;
  readonly #log: Logger;
  readonly #loop: Loop;
  readonly #stopping = new AbortController();
  #daemon: DaemonConnection | undefined;
  #threadId: string | undefined;
  /** As the daemon has it, whether or not a window shows the thread. */
  #turnState: SessionState | undefined;

  constructor({ home, log }: SessionContext, codexHome: string) {
    super();
    this.#codexHome = codexHome;
    this.#log = log;
    this.#claims = new WindowClaims(home);
    const job = "follow the session through Codex's daemon";
    this.#loop = new Loop({ job, log, everyMs: CHECK_EVERY_MS, run: () => this.#check() });
  }

  /** A thread that this one replaces gets the time to give up its name first. */
  async start(): Promise<void> {
    await this.#loop.runNow();
    if (this.isSubagent || this.#claims.hidden().length === 0) return;
    await this.#waitFor(() => this.#claims.hidden().every(({ hasLeft }) => hasLeft), HANDOVER_WITHIN_MS);
    // Its report is still on the way to the hub.
    await pause(CHECK_EVERY_MS, this.#stopping.signal);
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#daemon?.close();
    await this.#loop.stop();
    this.#daemon?.close();
    this.#claims.withdraw();
    this.#log.problems.delete(this);
  }

  onToolCall(tool: string, { threadId }: Record<string, unknown>): boolean {
    if (typeof threadId === 'string') this.#threadId ??= threadId;
    return tool === IDENTIFY;
  }

  async wake(text: string): Promise<void> {
    const threadId = this.#threadId;
    if (threadId === undefined)
      throw new PostriderError('wrong_state', "Codex's daemon has not said which thread this session is");
    // On a connection of its own: one that has started a turn may count as a window, and keep the thread loaded.
    const daemon = await DaemonConnection.open(this.#codexHome);
    try {
      if (this.#update() === 'shown')
        await daemon.call('turn/start', { threadId, input: [{ type: 'text', text, text_elements: [] }] });
    } finally {
      daemon.close();
    }
  }

  async #check(): Promise<void> {
    if (!this.#daemon?.isOpen) {
      this.#turnState = undefined;
      this.#update();
      try {
        await this.#connect();
      } catch (error) {
        noteWakeFailing(this.#log, this, { client: 'codex', cause: messageOf(error) });
        return pause(RETRY_AFTER_MS, this.#stopping.signal);
      }
      this.#log.problems.delete(this);
    }
    this.#update();
  }

  async #connect(): Promise<void> {
    const daemon = await DaemonConnection.open(this.#codexHome, (method, params) => {
      const change = method === 'thread/status/changed' ? changeSchema.safeParse(params).data : undefined;
      if (change && change.threadId === this.#threadId) this.#onTurnState(stateOf(change.status));
    });
    this.#daemon = daemon;
    try {
      const thread = await readThread(daemon, await this.#identify(daemon));
      this.isSubagent = Boolean(thread.parentThreadId) || thread.ephemeral === true;
      this.#turnState ??= stateOf(thread.status);
      if (!this.isSubagent && !this.#claims.hasClaim) this.#claims.claim();
    } catch (error) {
      daemon.close();
      throw error;
    }
  }

  /** Has the daemon call the server of each thread in this folder. The call that arrives here is our thread's. */
  async #identify(daemon: DaemonConnection): Promise<string> {
    const callServerOf = async (threadId: string): Promise<void> => {
      if (targetOf((await readThread(daemon, threadId)).cwd) !== process.cwd()) return;
      await daemon.call('mcpServer/tool/call', {
        threadId,
        server: SERVER_NAME,
        tool: IDENTIFY,
        arguments: {},
      });
    };
    const deadline = performance.now() + IDENTIFY_WITHIN_MS;
    while (this.#threadId === undefined) {
      if (performance.now() > deadline)
        throw new PostriderError('wrong_state', "Codex's daemon does not say which thread this session is");
      const loaded = await daemon.call('thread/loaded/list', {});
      for (const threadId of validate(loadedSchema, loaded, "Codex's thread/loaded/list").data)
        callServerOf(threadId).catch(() => undefined);
      await this.#waitFor(() => this.#threadId !== undefined, 10 * STEP_MS);
    }
    return this.#threadId;
  }

  #onTurnState(state: SessionState | undefined): void {
    // We start no turn in a thread that is not shown, so the user has come back to it.
    const isBack = this.state === 'gone' && this.#turnState === 'idle' && state === 'working';
    this.#turnState = state;
    if (isBack) attempt(() => this.#claims.claim());
    attempt(() => this.#update());
  }

  #update(): Visibility {
    const visibility = this.#claims.visibility();
    const held = this.#turnState === 'idle' ? 'waiting' : this.#turnState;
    const state = ({ shown: this.#turnState, unsure: held, gone: 'gone' } as const)[visibility];
    if (state !== this.state) {
      this.state = state;
      this.emit('change');
    }
    if (visibility === 'gone') this.#claims.noteLeaving();
    return visibility;
  }

  async #waitFor(check: () => boolean, limitMs: number): Promise<void> {
    const { signal } = this.#stopping;
    for (let ms = 0; ms < limitMs && !check() && !signal.aborted; ms += STEP_MS) await pause(STEP_MS, signal);
  }
}
