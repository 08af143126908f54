import type { Waking } from '../../layouts/port/waking.js';
import type { Service } from '../../platform/async/service.js';
import { AgentWaker, type WakerContext } from './agent-waker.js';

/** Prompts one mount's agents in their tmux panes while mail waits. Delivery never depends on it. */
export class Waker implements Service {
  readonly #waking: Waking;
  readonly #context: WakerContext;
  readonly #agents = new Map<string, AgentWaker>();
  #isRunning = false;

  constructor(waking: Waking, context: WakerContext) {
    this.#waking = waking;
    this.#context = context;
  }

  start(): void {
    this.#isRunning = true;
  }

  /** Call when the agent's inbox may have changed, and on every rescan. */
  hint(agent: string): void {
    if (!this.#isRunning || (!this.#waking.targetOf && this.#context.wakes().length === 0)) return;
    const waker = this.#agents.get(agent) ?? new AgentWaker(this.#context, this.#waking, agent);
    this.#agents.set(agent, waker);
    waker.hint();
  }

  async stop(): Promise<void> {
    this.#isRunning = false;
    await Promise.all([...this.#agents.values()].map((waker) => waker.stop()));
  }
}
