import { EventEmitter } from 'node:events';
import type { ClientSession } from '../port.js';

/** A session that tells nothing of its state, and has no way of its own to be woken. */
export class PlainSession extends EventEmitter<{ change: [] }> implements ClientSession {
  readonly state = undefined;
  readonly ownsPane: boolean;

  constructor({ ownsPane }: { ownsPane: boolean }) {
    super();
    this.ownsPane = ownsPane;
  }

  start(): Promise<void> {
    return Promise.resolve();
  }

  stop(): Promise<void> {
    return Promise.resolve();
  }
}
