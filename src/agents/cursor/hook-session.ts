import { EventEmitter, once } from 'node:events';
import { paneOfParent } from '../../tmux/own-pane.js';
import { type HookEvent, HookListener } from '../kit/hook-channel.js';
import type { ClientSession, SessionContext, SessionState } from '../port.js';

/** How long the end of each turn waits to hear of mail. */
const FOLLOW_UP_WITHIN_MS = 1000;

/** Cursor's only way to be prompted is the answer of its `stop` hook, at the end of a turn. */
export class HookSession extends EventEmitter<{ change: [] }> implements ClientSession {
  ownsPane = false;
  state: SessionState | undefined;
  /** Set only while a `stop` hook waits. */
  wake: ClientSession['wake'];
  readonly #listener: HookListener;

  constructor({ home, folder }: SessionContext) {
    super();
    this.#listener = new HookListener({ home, client: 'cursor', session: folder }, (event) =>
      this.#hear(event),
    );
  }

  async start(): Promise<void> {
    this.ownsPane = (await paneOfParent()) !== undefined;
    await this.#listener.start();
  }

  stop(): Promise<void> {
    return this.#listener.stop();
  }

  async #hear({ hook_event_name: name, status }: HookEvent): Promise<object | undefined> {
    if (name === 'beforeSubmitPrompt') {
      this.#become('working');
      return { continue: true };
    }
    if (name !== 'stop') return undefined;
    // A user who has stopped the turn does not want another.
    if (status !== 'completed') {
      this.#become('idle');
      return {};
    }
    const text = await this.#offerFollowUp();
    if (text === undefined) return {};
    this.#become('working');
    return { followup_message: text };
  }

  async #offerFollowUp(): Promise<string | undefined> {
    const wakes = new EventEmitter<{ wake: [string] }>();
    const woken = once(wakes, 'wake', { signal: AbortSignal.timeout(FOLLOW_UP_WITHIN_MS) });
    this.wake = (text) => Promise.resolve(void wakes.emit('wake', text));
    this.#become('idle');
    const [text] = (await woken.catch(() => [])) as [string?];
    this.wake = undefined;
    return text;
  }

  #become(state: SessionState): void {
    this.state = state;
    this.emit('change');
  }
}
