import { messageOf } from '../../core/errors.js';
import type { Table } from '../../layouts/layout.js';
import type { PaneTarget, Prompt } from '../../layouts/waking.js';
import { Loop } from '../../platform/loop.js';
import { Turns } from '../../platform/waiting.js';
import { type Typed, Typist } from './typist.js';
import type { WakerContext } from './waker.js';

const RECEIVING_MS = 100;

/** Agents may share a pane, even across mounts, and their prompts must not merge. */
const turnsByPane = new Map<string, Turns>();

export interface AgentWakerOptions {
  agent: string;
  target: () => PaneTarget | undefined;
  prompt: () => Promise<Prompt | undefined>;
}

/** The mail that is first in line. */
interface Waiting {
  key: string;
  /** Prompts so far, submitted or failed. */
  tries: number;
  dueAt: number;
  reportAtAgeMs: number;
}

/** Decides when one agent is prompted. */
export class AgentWaker {
  readonly #context: WakerContext;
  readonly #options: AgentWakerOptions;
  readonly #loop: Loop;
  readonly #typist: Typist;
  readonly #stopping = new AbortController();
  /** Messages that the agent has been given, and that may still be in its inbox. */
  readonly #submitted: Table<true>;
  readonly #firstSeen: Table<{ key: string; atMs: number }>;
  #waiting: Waiting | undefined;
  #restUntil = 0;

  constructor(context: WakerContext, options: AgentWakerOptions) {
    const { settings, memory, log } = context;
    const { agent } = options;
    this.#context = context;
    this.#options = options;
    this.#submitted = memory.table(`wake-submitted/${agent}`);
    this.#firstSeen = memory.table('wake-first-seen');
    this.#typist = new Typist({
      ...{ agent, settings, memory, signal: this.#stopping.signal },
      onMessageSubmitted: (key) => this.#submitted.put(key, true),
    });
    this.#loop = new Loop({ job: `wake ${agent}`, log, run: () => this.#run() });
  }

  hint(): void {
    this.#loop.wake();
  }

  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#loop.stop();
  }

  async #run(): Promise<number | undefined> {
    const { settings, log, isReceiving } = this.#context;
    const { agent } = this.#options;
    const target = this.#options.target();
    if (!target) return undefined;
    const restMs = this.#restUntil - performance.now();
    if (restMs > 0) return Math.ceil(restMs);
    // A backlog goes in whole first, so that the agent starts on the most urgent.
    if (isReceiving(agent)) return RECEIVING_MS;
    const prompt = await this.#options.prompt();
    if (!prompt) {
      this.#waiting = undefined;
      if (this.#firstSeen.get(agent)) this.#firstSeen.delete(agent);
      return undefined;
    }
    if (await this.#takeOutIfSubmitted(prompt)) return 0;
    const waiting = this.#waitingFor(prompt);
    if (waiting.dueAt > performance.now()) return Math.ceil(waiting.dueAt - performance.now());

    const typed = await this.#type(target, prompt);
    const now = performance.now();
    this.#restUntil = now + (typed.is === 'submitted' ? settings.gap : settings.poll);
    if (typed.is === 'failed' || (typed.is === 'submitted' && typed.key === prompt.key))
      waiting.dueAt = now + Math.min(settings.repeat * 2 ** waiting.tries++, settings.repeatAtMost);
    if (typed.is !== 'submitted') this.#report(waiting, target, typed);
    else {
      log.debug({ agent, key: typed.key }, 'Woke an agent');
      await this.#takeOutIfSubmitted(prompt);
    }
    return 0;
  }

  async #type(target: PaneTarget, prompt: Prompt): Promise<Typed> {
    const pane = JSON.stringify([target.socket, target.target]);
    const turns = turnsByPane.get(pane) ?? new Turns();
    turnsByPane.set(pane, turns);
    try {
      return await turns.take(() => this.#typist.type(target, prompt));
    } catch (error) {
      this.#stopping.signal.throwIfAborted();
      // A session that is not there yet is as ordinary as a busy one.
      return { is: 'not idle', reason: messageOf(error) };
    }
  }

  async #takeOutIfSubmitted({ key, onSubmitted }: Prompt): Promise<boolean> {
    if (!onSubmitted || !this.#submitted.get(key)) return false;
    await this.#context.memory.sync();
    await onSubmitted();
    this.#submitted.delete(key);
    this.#waiting = undefined;
    return true;
  }

  #waitingFor({ key }: Prompt): Waiting {
    const { agent } = this.#options;
    if (this.#firstSeen.get(agent)?.key !== key) this.#firstSeen.put(agent, { key, atMs: Date.now() });
    if (this.#waiting?.key !== key)
      this.#waiting = { key, tries: 0, dueAt: 0, reportAtAgeMs: this.#context.settings.reportAfter };
    return this.#waiting;
  }

  #report(waiting: Waiting, { target }: PaneTarget, { is, reason }: Typed & { reason: string }): void {
    const { agent } = this.#options;
    const ageMs = Date.now() - (this.#firstSeen.get(agent)?.atMs ?? Date.now());
    if (is !== 'failed' && ageMs < waiting.reportAtAgeMs) return;
    waiting.reportAtAgeMs = Math.max(waiting.reportAtAgeMs, 2 * ageMs);
    this.#context.log.warn(
      { agent, target, cause: reason, oldestMailSeconds: Math.round(ageMs / 1000) },
      'Mail waits for a pane that cannot be woken',
    );
  }
}
