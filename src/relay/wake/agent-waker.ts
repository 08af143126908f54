import { Mutex } from 'async-mutex';
import { isoAt } from '../../core/text/duration.js';
import type { Table } from '../../layouts/port/layout.js';
import type { PaneTarget, Prompt } from '../../layouts/port/waking.js';
import { Loop } from '../../platform/async/loop.js';
import { type WakeBlocker, unreachable } from './blockers.js';
import { type Typed, PaneWriter } from './pane-writer.js';
import type { WakerContext } from './waker.js';

const RECEIVING_MS = 100;
/** An agent that is at work gets this many times as long before its waiting mail is a problem. */
const BUSY_FACTOR = 30;

/** Agents may share a pane, even across mounts, and their prompts must not merge. */
const mutexByPane = new Map<string, Mutex>();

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
  /** When the agent was last seen at work, and when it last took a prompt. */
  workedAtMs: number;
  promptedAtMs: number;
}

type Hindered = Typed & { obstacle: WakeBlocker };

/** Decides when one agent is prompted. */
export class AgentWaker {
  readonly #context: WakerContext;
  readonly #options: AgentWakerOptions;
  readonly #loop: Loop;
  readonly #writer: PaneWriter;
  readonly #stopping = new AbortController();
  /** Messages that the agent has been given, and that may still be in its inbox. */
  readonly #submitted: Table<true>;
  readonly #firstSeen: Table<{ key: string; atMs: number }>;
  #waiting: Waiting | undefined;
  #restUntil = 0;

  constructor(context: WakerContext, options: AgentWakerOptions) {
    const { settings, store: memory, log } = context;
    const { agent } = options;
    this.#context = context;
    this.#options = options;
    this.#submitted = memory.table(`wake-submitted/${agent}`);
    this.#firstSeen = memory.table('wake-first-seen');
    this.#writer = new PaneWriter({
      ...{ agent, settings, memory, signal: this.#stopping.signal },
      onMessageSubmitted: (key) => this.#submitted.put(key, true),
    });
    this.#loop = new Loop({ job: `wake ${agent}`, log, run: () => this.#run() });
  }

  hint(): void {
    this.#loop.wake();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#loop.stop();
    this.#forgetWaiting();
  }

  async #run(): Promise<number | undefined> {
    const { settings, log, isReceiving } = this.#context;
    const { agent } = this.#options;
    const target = this.#options.target();
    if (!target) {
      this.#forgetWaiting();
      return undefined;
    }
    const restMs = this.#restUntil - performance.now();
    if (restMs > 0) return Math.ceil(restMs);
    // A backlog goes in whole first, so that the agent starts on the most urgent.
    if (isReceiving(agent)) return RECEIVING_MS;
    const prompt = await this.#options.prompt();
    if (!prompt) {
      this.#forgetWaiting();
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
    if (typed.is !== 'submitted') {
      this.#warn(waiting, target, typed);
      this.#judge(waiting, target, typed);
    } else {
      waiting.promptedAtMs = Date.now();
      log.problems.delete(this);
      log.debug({ agent, key: typed.key }, 'Woke an agent');
      await this.#takeOutIfSubmitted(prompt);
    }
    return 0;
  }

  async #type(target: PaneTarget, prompt: Prompt): Promise<Typed> {
    const pane = JSON.stringify([target.socket, target.target]);
    const mutex = mutexByPane.get(pane) ?? new Mutex();
    mutexByPane.set(pane, mutex);
    try {
      return await mutex.runExclusive(() => this.#writer.type(target, prompt));
    } catch (error) {
      this.#stopping.signal.throwIfAborted();
      // A session that is not there yet is as ordinary as a busy one.
      return { is: 'not idle', obstacle: unreachable(error) };
    }
  }

  async #takeOutIfSubmitted({ key, onSubmitted }: Prompt): Promise<boolean> {
    if (!onSubmitted || !this.#submitted.get(key)) return false;
    await this.#context.store.sync();
    await onSubmitted();
    this.#submitted.delete(key);
    this.#forgetWaiting();
    return true;
  }

  #forgetWaiting(): void {
    this.#waiting = undefined;
    this.#context.log.problems.delete(this);
  }

  #waitingFor({ key, announcedAtMs }: Prompt): Waiting {
    const { agent } = this.#options;
    const { repeat, reportAfter } = this.#context.settings;
    if (this.#firstSeen.get(agent)?.key !== key) this.#firstSeen.put(agent, { key, atMs: Date.now() });
    if (this.#waiting?.key !== key)
      this.#waiting = { key, dueAt: 0, tries: 0, reportAtAgeMs: reportAfter, workedAtMs: 0, promptedAtMs: 0 };
    if (this.#waiting.tries === 0) {
      const quietMs = announcedAtMs === undefined ? 0 : repeat - Math.abs(Date.now() - announcedAtMs);
      this.#waiting.dueAt = performance.now() + quietMs;
    }
    return this.#waiting;
  }

  get #firstSeenMs(): number {
    return this.#firstSeen.get(this.#options.agent)?.atMs ?? Date.now();
  }

  #warn(waiting: Waiting, { target }: PaneTarget, { is, obstacle: blocker }: Hindered): void {
    const { agent } = this.#options;
    const ageMs = Date.now() - this.#firstSeenMs;
    if (is !== 'failed' && ageMs < waiting.reportAtAgeMs) return;
    waiting.reportAtAgeMs = Math.max(waiting.reportAtAgeMs, 2 * ageMs);
    this.#context.log.warn(
      { agent, target, cause: blocker.reason, oldestMailSeconds: Math.round(ageMs / 1000) },
      'Mail waits for a pane that cannot be woken',
    );
  }

  /** Someone who is typing, or an agent that is starting, is no problem until it lasts. */
  #judge(waiting: Waiting, { target }: PaneTarget, { is, obstacle: blocker }: Hindered): void {
    const { agent } = this.#options;
    const { settings, log } = this.#context;
    const { reason, fix, isWork } = blocker;
    if (isWork) waiting.workedAtMs = Date.now();
    const sinceMs = Math.max(this.#firstSeenMs, waiting.promptedAtMs, isWork ? 0 : waiting.workedAtMs);
    const hasLasted = Date.now() - sinceMs >= settings.reportAfter * (isWork ? BUSY_FACTOR : 1);
    const text = `Mail waits for ${agent}, whose pane ${target} cannot be woken: ${reason}`;
    if (is === 'failed' || hasLasted)
      log.problems.set(this, { code: 'cannot_wake', subject: agent, text, fix, since: isoAt(sinceMs) });
    else log.problems.delete(this);
  }
}
