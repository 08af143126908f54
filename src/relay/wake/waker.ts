import type { MountRecord } from '../../config/host-home.js';
import type { MountContext } from '../../layouts/port/layout.js';
import type { PaneTarget, Waking } from '../../layouts/port/waking.js';
import type { Settings } from '../../config/settings.js';
import { AgentWaker } from './agent-waker.js';

export interface WakerContext extends Pick<MountContext, 'log' | 'store' | 'members'> {
  settings: Settings['relay']['wake'];
  wakes: () => MountRecord['wakes'];
  /** Whether more mail for the agent is on its way into its inbox just now. */
  isReceiving: (agent: string) => boolean;
}

/** Prompts one mount's agents in their tmux panes while mail waits. Delivery never depends on it. */
export class Waker {
  readonly #waking: Waking;
  readonly #context: WakerContext;
  readonly #agents = new Map<string, AgentWaker>();
  #stopped = false;

  constructor(waking: Waking, context: WakerContext) {
    this.#waking = waking;
    this.#context = context;
  }

  start(): void {
    // There is nothing to do before the first hint.
  }

  /** The agent's inbox may have changed. Also called on every rescan. */
  hint(agent: string): void {
    if (this.#stopped || (!this.#waking.targetOf && this.#context.wakes().length === 0)) return;
    const waker =
      this.#agents.get(agent) ??
      new AgentWaker(this.#context, {
        agent,
        target: () => this.#targetOf(agent),
        prompt: () => this.#waking.promptFor(agent),
      });
    this.#agents.set(agent, waker);
    waker.hint();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all([...this.#agents.values()].map((waker) => waker.stop()));
  }

  #targetOf(agent: string): PaneTarget | undefined {
    const { wakes, members, settings } = this.#context;
    const asked = wakes().find((wake) => wake.agent === agent) ?? wakes().find((wake) => wake.agent === '*');
    if (asked?.target === '' || !members().some(({ name, is }) => name === agent && is === 'local'))
      return undefined;
    const own = this.#waking.targetOf?.(agent);
    // After a target's colon, a dot would start a pane's number.
    const target =
      asked?.target.replace(/(?<=:.*)\{agent\}/g, agent.replaceAll('.', '_')).replaceAll('{agent}', agent) ??
      own?.target;
    return target ? { socket: own?.socket ?? settings.socket, target } : undefined;
  }
}
