import { readSettings } from '../../../config/settings.js';
import type { WakeSettings } from '../../../config/wake-settings.js';
import { BLOCKERS, type WakeBlocker } from '../../../tmux/blockers.js';
import { OwnPane, paneOfParent } from '../../../tmux/own-pane.js';
import type { ClientWindow } from '../session/client-window.js';

/** Prompts the lead with a line of our own, when its mail cannot be handed over whole. */
export class LeadNudger {
  /** Why the pane did not take the last nudge. */
  paneBlocker: WakeBlocker | undefined;
  readonly #window: ClientWindow;
  readonly #settings: WakeSettings;
  readonly #pane: OwnPane;
  #last = { key: '', count: 0, dueAt: 0 };

  constructor(window: ClientWindow, { home, signal }: { home: string; signal: AbortSignal }) {
    this.#window = window;
    this.#settings = readSettings(home).relay.wake;
    this.#pane = new OwnPane({ settings: this.#settings, signal });
  }

  /** Nudges under one `key` come ever more seldom. With `prefersPane`, the socket is only the second try. */
  async nudge(key: string, text: string, { prefersPane }: { prefersPane: boolean }): Promise<boolean> {
    if (key !== this.#last.key) this.#last = { key, count: 0, dueAt: 0 };
    if (performance.now() < this.#last.dueAt) return false;
    const bySocket = (): Promise<boolean> =>
      this.#window.nudge(text).then(
        () => true,
        () => false,
      );
    const byPane = async (): Promise<boolean> =>
      !(this.paneBlocker = (await paneOfParent()) ? await this.#pane.nudge(text) : BLOCKERS.notInTmux);
    const isSent = prefersPane
      ? (await byPane()) || (await bySocket())
      : (await bySocket()) || (await byPane());
    const { repeat, repeatAtMost, gap } = this.#settings;
    const pauseMs = isSent ? Math.min(repeat * 2 ** this.#last.count++, repeatAtMost) : gap;
    this.#last.dueAt = performance.now() + pauseMs;
    return isSent;
  }
}
