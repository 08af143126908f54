import { EventEmitter } from 'node:events';
import { paneOfParent } from '../../tmux/own-pane.js';
import type { ClientSession } from '../port.js';

/** A session that tells nothing of its state, and has no way of its own to be woken. */
export class PlainSession extends EventEmitter<{ change: [] }> implements ClientSession {
  readonly state = undefined;
  ownsPane = false;
  readonly #hasWindow: boolean;

  constructor({ hasWindow }: { hasWindow: boolean }) {
    super();
    this.#hasWindow = hasWindow;
  }

  async start(): Promise<void> {
    this.ownsPane = this.#hasWindow && (await paneOfParent()) !== undefined;
  }

  stop(): Promise<void> {
    return Promise.resolve();
  }
}
