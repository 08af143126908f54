import { randomUUID } from 'node:crypto';
import type { ClaimedTask } from '../../client/tasks/task-types.js';
import { fieldsIn } from '../../core/text/json-text.js';
import { groupOf } from '../../core/mail/message-id.js';
import type { Mail } from '../../core/mail/message.js';
import { Loop } from '../../platform/async/loop.js';
import { Scope, within } from '../../platform/async/abort.js';
import type { Decision } from '../outbound/approval-queue.js';
import { TaskRun, type SlotContext } from './task-run.js';
import { handOver, messageIdOf } from './slot-record.js';
import { SlotStore } from './slot-store.js';

export interface TaskSlotOptions {
  agent: string;
  /** Its name in the journal. */
  key: string;
  queue: () => string | undefined;
  /** Set on an agent's first seat, which claims. Further seats hold the rest of a batch. */
  bench?: { isEmpty: () => boolean; takesBatches: () => boolean; seat: (tasks: ClaimedTask[]) => void };
  onFree: () => void;
}

/** One agent's place in a pool: it claims a task whenever the agent holds none. */
export class TaskSlot {
  readonly #context: SlotContext;
  readonly #agent: string;
  /** The queue that the agent serves just now, if any. */
  readonly #queue: () => string | undefined;
  readonly #state: SlotStore;
  readonly #onFree: () => void;
  readonly #pool: TaskSlotOptions['bench'];
  readonly #stopping = new AbortController();
  readonly #loop: Loop;
  #restUntil = 0;

  constructor(context: SlotContext, { agent, key, queue, bench: pool, onFree }: TaskSlotOptions) {
    this.#onFree = onFree;
    this.#pool = pool;
    this.#context = context;
    this.#agent = agent;
    this.#queue = queue;
    this.#state = new SlotStore(context, key);
    this.#loop = new Loop({ job: `serve a queue with ${agent}`, log: context.log, run: () => this.#turn() });
    this.#loop.wake();
  }

  /** Something that it may be waiting for has changed. */
  hint(): void {
    this.#state.changes.notify();
    this.#loop.wake();
  }

  onSignOfLife(): void {
    if (this.#restUntil === 0) return;
    this.#restUntil = 0;
    this.hint();
  }

  /** Finishes the held task with a reply to it, and says what becomes of the reply itself. Safe to repeat. */
  async judge({ id, replyTo = '', content }: Mail): Promise<Decision> {
    const state = this.#state;
    const { signal } = this.#stopping;
    const group = groupOf(replyTo);
    const own = () => state.record.rulings.find(({ replyId }) => replyId === id);
    while (!own() && state.record.held?.group === group) {
      const { finishing, leaving } = state.record.held;
      if (!finishing && !leaving) {
        state.amend({
          finishing: { replyId: id, text: content.body, failed: fieldsIn(content.data).failed === true },
        });
      }
      const seen = state.record;
      await state.changes.until(() => state.record !== seen, signal);
      signal.throwIfAborted();
    }
    const ruling = own();
    const { refusal } = ruling ?? {};
    if (refusal) return () => ({ refusal });
    if (ruling) return (to) => (ruling.informed.includes(to) ? 'spent' : 'send');
    const finished = state.record.rulings.find((other) => other.group === group && !other.refusal);
    if (!finished) return () => ({ refusal: 'It answers a task that is no longer yours' });
    // Too late to be the result. It is still mail, but must not become a new task.
    return (to) =>
      this.#context.link.roster?.hasQueue(to) ? { refusal: 'The task that it answers is finished' } : 'send';
  }

  take(task: ClaimedTask): void {
    this.#state.take(handOver(task));
    this.#loop.wake();
  }

  /** Whether it holds, or has lately held, the task that a reply names. */
  knows(replyTo: string): boolean {
    const { held, rulings } = this.#state.record;
    return [held, ...rulings].some((known) => known?.group === groupOf(replyTo));
  }

  get holdsTask(): boolean {
    return this.#state.record.held !== undefined;
  }

  /** Sees through whatever the agent has done to finish its task by now. */
  async settle(): Promise<void> {
    const state = this.#state;
    const { inbound } = this.#context;
    const { signal } = this.#stopping;
    await inbound.inboxOf(this.#agent)?.progress.lookNow();
    const { held } = state.record;
    const isMoved = held && inbound.ledger.find(this.#agent, messageIdOf(held))?.state === 'done';
    if (isMoved && !held.finishing && !held.leaving)
      state.amend({ finishing: { text: held.refusedText ?? '', failed: false } });
    await state.changes.until(() => !state.record.held?.finishing, signal);
    signal.throwIfAborted();
  }

  /** A held task stays held: a relay that is back in time keeps it. */
  stop(): Promise<void> {
    this.#stopping.abort();
    return this.#loop.stop();
  }

  async #turn(): Promise<number | undefined> {
    const isFresh = !this.#state.record.held;
    const restMs = this.#restUntil - performance.now();
    const queue = this.#queue();
    if (isFresh) {
      if (queue === undefined || !this.#pool?.isEmpty()) return undefined;
      if (restMs > 0) return Math.ceil(restMs);
      await this.#claim(queue);
    }
    const { held } = this.#state.record;
    if (!held) return 0;
    const { tasks } = await this.#context.gateway.sdk();
    const isServing = (): boolean => this.#queue() !== undefined;
    const holding = new TaskRun(this.#context, {
      agent: this.#agent,
      state: this.#state,
      tasks,
      isServing,
      signal: this.#stopping.signal,
    });
    await holding.run(held, { isFresh });
    this.#onFree();
    // Else an agent that has died would get the same task again at once, and keep it from the others.
    if (holding.wasIgnored) this.#restUntil = performance.now() + this.#context.settings.takeWithin;
    return 0;
  }

  async #claim(queue: string): Promise<void> {
    const { gateway, journal, settings } = this.#context;
    const state = this.#state;
    const idempotencyKey = state.record.claimKey ?? randomUUID();
    state.setClaimKey(idempotencyKey);
    await journal.sync();
    const { tasks } = await gateway.sdk();
    const claiming = new Scope([this.#stopping.signal]);
    void state.changes.until(() => this.#queue() !== queue, claiming.signal).then(claiming.end);
    await within(claiming, async (signal) => {
      try {
        const wanted = {
          queue,
          agent: this.#agent,
          ttlMs: settings.leaseTtl,
          waitMs: Infinity,
          idempotencyKey,
          signal,
        };
        const [task, ...others] = this.#pool?.takesBatches()
          ? await tasks.claimBatch(wanted)
          : [await tasks.claim(wanted)];
        if (task) state.take(handOver(task));
        this.#pool?.seat(others.filter((other) => other !== undefined));
      } catch (error) {
        if (!signal.aborted) throw error;
      }
    });
    await journal.sync();
  }
}
