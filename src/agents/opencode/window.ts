// One OpenCode window, as its plugin sees it. The types are the part of OpenCode's plugin API that we use.
import { EventEmitter } from 'node:events';

interface Answer<T = unknown> {
  data?: T;
  error?: unknown;
}

export interface OpenCodeApi {
  session: {
    create(request: { body: object }): Promise<Answer<{ id: string }>>;
    promptAsync(request: { path: { id: string }; body: object }): Promise<Answer>;
  };
  tui: { publish(request: { body: object }): Promise<Answer> };
}

export interface OpenCodeEvent {
  type: string;
  properties?: {
    id?: string;
    requestID?: string;
    sessionID?: string;
    status?: { type: string };
    info?: { id: string; parentID?: string };
  };
}

export interface OpenCodePrompt {
  sessionID: string;
  agent?: string;
  model?: object;
  variant?: string;
}

async function succeeded<T>(what: string, call: Promise<Answer<T>>): Promise<T | undefined> {
  const { data, error } = await call;
  if (error) throw new Error(`OpenCode refused to ${what}: ${JSON.stringify(error)}`);
  return data;
}

export class OpenCodeWindow extends EventEmitter<{ change: [] }> {
  readonly #api: OpenCodeApi;
  readonly #busy = new Set<string>();
  readonly #subagents = new Set<string>();
  /** The session of each open dialog. */
  readonly #dialogs = new Map<string, string>();
  /** No event says which session is shown, so this stands for it. */
  #lastPrompt: OpenCodePrompt | undefined;

  constructor(api: OpenCodeApi) {
    super();
    this.#api = api;
  }

  get state(): 'working' | 'waiting' | 'idle' {
    if (this.#dialogs.size > 0) return 'waiting';
    return this.#busy.size > 0 ? 'working' : 'idle';
  }

  onEvent({ type, properties = {} }: OpenCodeEvent): void {
    const { id = '', requestID = '', info, status, sessionID = info?.id ?? '' } = properties;
    const before = this.state;
    if (/^session\.(created|updated)$/.test(type) && info?.parentID) this.#subagents.add(sessionID);
    if (/^(permission|question)\.asked$/.test(type)) this.#dialogs.set(id, sessionID);
    if (/^(permission|question)\.(replied|rejected)$/.test(type)) this.#dialogs.delete(requestID);
    if (type === 'session.deleted' && this.#lastPrompt?.sessionID === sessionID) this.#lastPrompt = undefined;
    if (type === 'session.deleted' || (type === 'session.status' && status?.type === 'idle')) {
      this.#busy.delete(sessionID);
      for (const [dialog, session] of this.#dialogs) if (session === sessionID) this.#dialogs.delete(dialog);
    } else if (type === 'session.status') this.#busy.add(sessionID);
    if (this.state !== before) this.emit('change');
  }

  onPrompt({ sessionID, agent, model, variant }: OpenCodePrompt): void {
    if (!this.#subagents.has(sessionID)) this.#lastPrompt = { sessionID, agent, model, variant };
  }

  async wake(text: string): Promise<void> {
    const { session, tui } = this.#api;
    // Without the agent, the turn would take a session from read-only Plan to Build.
    const { sessionID, ...choices } = (this.#lastPrompt ??= await this.#newSession());
    // First, so that no turn runs unseen.
    const select = { type: 'tui.session.select', properties: { sessionID } };
    await succeeded('show the session', tui.publish({ body: select }));
    const body = { ...choices, parts: [{ type: 'text', text }] };
    await succeeded('take a prompt', session.promptAsync({ path: { id: sessionID }, body }));
  }

  async #newSession(): Promise<OpenCodePrompt> {
    const created = await succeeded(
      'start a session',
      this.#api.session.create({ body: { title: 'Team mail' } }),
    );
    if (!created) throw new Error('OpenCode started no session');
    return { sessionID: created.id };
  }
}
