import { Mutex } from 'async-mutex';
import type { MountRecord } from '../../config/host-home.js';
import type { WakeSettings } from '../../config/wake-settings.js';
import { isoAt } from '../../core/text/duration.js';
import type { MountContext, Table } from '../../layouts/port/mount-context.js';
import type { Prompt, Waking } from '../../layouts/port/waking.js';
import { Loop } from '../../platform/async/loop.js';
import type { PaneTarget } from '../../platform/process/tmux.js';
import { type WakeBlocker, unreachable } from '../../tmux/blockers.js';
import { type WriteOutcome, PaneWriter } from '../../tmux/pane-writer.js';

const RECEIVING_MS = 100;
/** An agent that is at work gets this many times as long before its waiting mail is a problem. */
const BUSY_FACTOR = 30;
const FIX_TARGET = 'Start the agent in that tmux session, or mount it again with the right --wake target';

/** Agents may share a pane, even across mounts, and their prompts must not merge. */
const mutexByPane = new Map<string, Mutex>();

export interface WakerContext extends Pick<MountContext, 'log' | 'store' | 'members'> {
  settings: WakeSettings;
  wakes: () => MountRecord['wakes'];
  /** Whether more mail for the agent is on its way into its inbox just now. */
  isReceiving: (agent: string) => boolean;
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

type Blocked = WriteOutcome & { blocker: WakeBlocker };

/** Decides when to prompt one agent in its tmux pane while mail waits. Delivery never depends on it. */
export class AgentWaker {
  readonly #context: WakerContext;
  readonly #waking: Waking;
  readonly #agent: string;
  readonly #loop: Loop;
  readonly #writer: PaneWriter;
  readonly #stopping = new AbortController();
  readonly #firstSeen: Table<{ key: string; atMs: number }>;
  #waiting: Waiting | undefined;
  #notBefore = 0;

  constructor(context: WakerContext, waking: Waking, agent: string) {
    const { settings, store, log } = context;
    this.#context = context;
    this.#waking = waking;
    this.#agent = agent;
    this.#firstSeen = store.table('wake-first-seen');
    this.#writer = new PaneWriter({ agent, settings, store, signal: this.#stopping.signal });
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
    const agent = this.#agent;
    const target = this.#target();
    if (!target) {
      this.#forgetWaiting();
      return undefined;
    }
    const pauseMs = this.#notBefore - performance.now();
    if (pauseMs > 0) return Math.ceil(pauseMs);
    // The whole backlog is delivered first, so that the agent starts on the most urgent mail.
    if (isReceiving(agent)) return RECEIVING_MS;
    const prompt = await this.#waking.promptFor(agent);
    if (!prompt) {
      this.#forgetWaiting();
      if (this.#firstSeen.get(agent)) this.#firstSeen.delete(agent);
      return undefined;
    }
    if (await this.#removeIfSubmitted(prompt)) return 0;
    const waiting = this.#waitingFor(prompt);
    if (waiting.dueAt > performance.now()) return Math.ceil(waiting.dueAt - performance.now());

    const outcome = await this.#type(target, prompt);
    const now = performance.now();
    this.#notBefore = now + (outcome.is === 'submitted' ? settings.gap : settings.poll);
    if (outcome.is === 'failed' || (outcome.is === 'submitted' && outcome.key === prompt.key))
      waiting.dueAt = now + Math.min(settings.repeat * 2 ** waiting.tries++, settings.repeatAtMost);
    if (outcome.is !== 'submitted') {
      this.#warn(waiting, target, outcome);
      this.#updateProblem(waiting, target, outcome);
    } else {
      waiting.promptedAtMs = Date.now();
      log.problems.delete(this);
      log.debug({ agent, key: outcome.key }, 'Woke an agent');
      await this.#removeIfSubmitted(prompt);
    }
    return 0;
  }

  #target(): PaneTarget | undefined {
    const agent = this.#agent;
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

  async #type(target: PaneTarget, { key, text, onSubmitted }: Prompt): Promise<WriteOutcome> {
    const prompt = { key, text, isMessage: onSubmitted !== undefined };
    const pane = JSON.stringify([target.socket, target.target]);
    const mutex = mutexByPane.get(pane) ?? new Mutex();
    mutexByPane.set(pane, mutex);
    try {
      return await mutex.runExclusive(() => this.#writer.type(target, prompt));
    } catch (error) {
      this.#stopping.signal.throwIfAborted();
      // A session that is not there yet is as ordinary as a busy one.
      return { is: 'blocked', blocker: unreachable(error, FIX_TARGET) };
    }
  }

  async #removeIfSubmitted({ key, onSubmitted }: Prompt): Promise<boolean> {
    if (!onSubmitted || !this.#writer.submitted.get(key)) return false;
    await this.#context.store.sync();
    await onSubmitted();
    this.#writer.submitted.delete(key);
    this.#forgetWaiting();
    return true;
  }

  #forgetWaiting(): void {
    this.#waiting = undefined;
    this.#context.log.problems.delete(this);
  }

  #waitingFor({ key, announcedAtMs }: Prompt): Waiting {
    const agent = this.#agent;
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
    return this.#firstSeen.get(this.#agent)?.atMs ?? Date.now();
  }

  #warn(waiting: Waiting, { target }: PaneTarget, { is, blocker }: Blocked): void {
    const agent = this.#agent;
    const ageMs = Date.now() - this.#firstSeenMs;
    if (is !== 'failed' && ageMs < waiting.reportAtAgeMs) return;
    waiting.reportAtAgeMs = Math.max(waiting.reportAtAgeMs, 2 * ageMs);
    this.#context.log.warn(
      { agent, target, cause: blocker.reason, oldestMailSeconds: Math.round(ageMs / 1000) },
      'Mail waits for a pane that cannot be woken',
    );
  }

  /** Someone who is typing, or an agent that is starting, is no problem until it lasts. */
  #updateProblem(waiting: Waiting, { target }: PaneTarget, { is, blocker }: Blocked): void {
    const agent = this.#agent;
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
