import type { MountRecord } from '../../identity/host-home.js';
import type { MountContext } from '../../layouts/layout.js';
import type { Waking } from '../../layouts/waking.js';
import type { Settings } from '../../platform/settings.js';

export interface WakerContext extends Pick<MountContext, 'log' | 'memory' | 'members'> {
  settings: Settings['relay']['wake'];
  wakes: () => MountRecord['wakes'];
  /** Whether more mail for the agent is on its way into its inbox just now. */
  isReceiving: (agent: string) => boolean;
}

export class Waker {
  readonly waking: Waking;
  readonly context: WakerContext;
  constructor(waking: Waking, context: WakerContext) {
    this.waking = waking;
    this.context = context;
  }

  /** The agent's inbox may have changed. Also called on every rescan. */
  hint(agent: string): void {
    this.context.log.debug({ agent }, 'Hint');
  }

  stop(): Promise<void> {
    return Promise.resolve();
  }
}
