import { EventEmitter } from 'node:events';
import { loggerOn } from '../../dist/core/monitoring/logger.js';

/** A client's session, as the port has it. A wake starts a turn, unless a test sets another `onWake`. */
export class StandInSession extends EventEmitter {
  state = 'idle';
  ownsPane = false;
  wakes = [];
  onWake = () => this.become('working');

  async start() {}

  async stop() {}

  async wake(text) {
    this.wakes.push(text);
    this.onWake();
  }

  become(state) {
    this.state = state;
    this.emit('change');
  }
}

export function silentLog() {
  const ignore = () => undefined;
  const sink = { debug: ignore, info: ignore, warn: ignore, error: ignore, child: () => sink };
  return loggerOn(sink);
}
