import { EventEmitter } from 'node:events';
import { wakeSettingsSchema } from '../../config/wake-settings.js';
import { Loop } from '../../platform/async/loop.js';
import { type PaneTarget, viewPane } from '../../platform/process/tmux.js';
import { paneOfParent } from '../../tmux/own-pane.js';
import { readScreen } from '../../tmux/screen.js';
import { type HookEvent, HookListener } from '../kit/hook-channel.js';
import type { ClientSession, SessionContext, SessionState } from '../port.js';

/** Its only notification is for a permission dialog. At its end it closes the server's stdin, which needs no hook. */
export const STATE_AFTER_HOOK = new Map<string, SessionState>([
  ['SessionStart', 'idle'],
  ['BeforeAgent', 'working'],
  ['Notification', 'waiting'],
  ['AfterAgent', 'idle'],
]);

const LOOK_EVERY_MS = 2000;
/** The user's own patterns may be meant for another agent. */
const DEFAULT_WAKE = wakeSettingsSchema.parse({});

/** Hooks give the state. None runs after Esc or after an approval, so during a turn the screen corrects them. */
export class GeminiSession extends EventEmitter<{ change: [] }> implements ClientSession {
  state: SessionState | undefined;
  readonly #context: SessionContext;
  readonly #hooks: HookListener;
  readonly #loop: Loop;
  #pane: PaneTarget | undefined;
  /** The user may have turned hooks off, and then only the screen tells that a turn has begun. */
  #hasHeardHook = false;
  /** The last look, unless a hook has run since. */
  #lastPicture: string | undefined;

  constructor(context: SessionContext) {
    super();
    this.#context = context;
    this.#hooks = new HookListener({ home: context.home, client: 'gemini' }, (event) => this.#onHook(event));
    this.#loop = new Loop({ job: "read Gemini CLI's pane", log: context.log, run: () => this.#look() });
  }

  get ownsPane(): boolean {
    return this.#pane !== undefined;
  }

  async start(): Promise<void> {
    if (!this.#context.project) return;
    // First, so that it can be woken also if its hooks cannot be heard.
    this.#pane = await paneOfParent();
    await this.#hooks.start();
    // The first hook may have run already.
    this.#loop.wake();
  }

  async stop(): Promise<void> {
    await Promise.all([this.#hooks.stop(), this.#loop.stop()]);
  }

  #onHook({ hook_event_name: name }: HookEvent): undefined {
    this.#hasHeardHook = true;
    this.#lastPicture = undefined;
    this.#become(STATE_AFTER_HOOK.get(String(name)) ?? this.state);
    this.#loop.wake();
    return undefined;
  }

  async #look(): Promise<number | undefined> {
    const [pane, before] = [this.#pane, this.state];
    if (!pane || (before === 'idle' && this.#hasHeardHook)) return undefined;
    const { hasBox, shows, picture } = readScreen(await viewPane(pane.socket, pane.target), DEFAULT_WAKE);
    if (this.state !== before) return 0;
    // It takes two looks, because a hook runs before the screen shows what it announces.
    if (this.#lastPicture !== undefined && hasBox) {
      if (shows === 'busy') this.#become('working');
      else if (picture === this.#lastPicture) this.#become('idle');
    }
    this.#lastPicture = picture;
    return LOOK_EVERY_MS;
  }

  #become(state: SessionState | undefined): void {
    if (state === this.state) return;
    this.state = state;
    this.emit('change');
  }
}
