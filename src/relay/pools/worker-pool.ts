import type { Mail } from '../../core/mail/message.js';
import { Scope, within } from '../../platform/async/abort.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { Decision } from '../outbound/approval-queue.js';
import { messageIdOf, TaskSlot } from './task-slot.js';
import { type PoolContext, TaskRun } from './task-run.js';

interface Worker {
  slot: TaskSlot;
  loop: Loop;
}

/**
 * Claims tasks for one agent and runs them. It has one slot, or as many as the agent's largest batch had tasks,
 * and claims again once all are free.
 */
export class WorkerPool implements Service {
  readonly #context: PoolContext;
  readonly #agent: string;
  /** The queue that the agent serves just now, if any. */
  readonly #queue: () => string | undefined;
  readonly #workers = new Map<number, Worker>();
  /** The only one that claims. The others get the rest of a batch. */
  readonly #first: Worker;
  readonly #stopping = new AbortController();
  #noClaimUntil = 0;

  constructor(context: PoolContext, agent: string, queue: () => string | undefined) {
    this.#context = context;
    this.#agent = agent;
    this.#queue = queue;
    this.#first = this.#workerAt(0);
  }

  get holdsTask(): boolean {
    return this.#slots.some(({ held }) => held);
  }

  start(): void {
    this.hint();
  }

  /** Resumes a further slot in which the journal has a task. */
  resumeSlot(index: number): void {
    wake(this.#workerAt(index));
  }

  /** Call when the agent's inbox or queue may have changed. */
  hint(): void {
    this.#workers.forEach(wake);
  }

  /** An agent that has ignored a task is evidently alive, so it may have another at once. */
  onAgentActivity(): void {
    if (this.#noClaimUntil === 0) return;
    this.#noClaimUntil = 0;
    wake(this.#first);
  }

  /** See `TaskSlot.decide`. */
  decide(reply: Mail): Promise<Decision> {
    const slot = this.#slots.find((candidate) => candidate.knows(reply)) ?? this.#first.slot;
    return slot.decide(reply, this.#stopping.signal);
  }

  /** Resolves once the board has answered every result that the agent has given so far. */
  async flushResults(): Promise<void> {
    await Promise.all(this.#slots.map((slot) => this.#flushResult(slot)));
  }

  /** Held tasks are not released, so a relay that restarts in time keeps them. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([...this.#workers.values()].map(({ loop }) => loop.stop()));
  }

  get #slots(): TaskSlot[] {
    return [...this.#workers.values()].map(({ slot }) => slot);
  }

  #workerAt(index: number): Worker {
    const known = this.#workers.get(index);
    if (known) return known;
    const slot = new TaskSlot(this.#context, index === 0 ? this.#agent : `${this.#agent}/${index}`);
    const job = `serve a queue with ${this.#agent}`;
    const worker = { slot, loop: new Loop({ job, log: this.#context.log, run: () => this.#serve(slot) }) };
    this.#workers.set(index, worker);
    return worker;
  }

  async #serve(slot: TaskSlot): Promise<number | undefined> {
    const { signal } = this.#stopping;
    // A batch that arrives during `stop` adds loops that were not stopped.
    if (signal.aborted) return undefined;
    const [isFirst, isFresh] = [slot === this.#first.slot, !slot.held];
    if (isFresh) {
      const [queue, waitMs] = [this.#queue(), this.#noClaimUntil - performance.now()];
      if (queue === undefined || !isFirst || this.holdsTask) return undefined;
      if (waitMs > 0) return Math.ceil(waitMs);
      await this.#claim(queue);
    }
    const { held } = slot;
    if (!held) return 0;
    const { tasks } = await this.#context.gateway.sdk();
    const run = new TaskRun(this.#context, { agent: this.#agent, queue: this.#queue, slot, tasks, signal });
    const { wasIgnored } = await run.run(held, { isFresh });
    if (!isFirst) wake(this.#first);
    // Otherwise an agent that has died would get the same task again at once, and keep it from the others.
    else if (wasIgnored) this.#noClaimUntil = performance.now() + this.#context.settings.takeWithin;
    return 0;
  }

  async #claim(queue: string): Promise<void> {
    const { gateway, inbound, journal, settings } = this.#context;
    const [agent, { slot }] = [this.#agent, this.#first];
    const idempotencyKey = slot.beginClaim();
    await journal.sync();
    const { tasks } = await gateway.sdk();
    const claiming = new Scope([this.#stopping.signal]);
    void slot.changes.until(() => this.#queue() !== queue, claiming.signal).then(claiming.end);
    await within(claiming, async (signal) => {
      try {
        const request = { queue, agent, ttlMs: settings.leaseTtl, waitMs: Infinity, idempotencyKey, signal };
        const mount = inbound.inboxOf(agent)?.mount;
        const takesBatches = mount && this.#context.mountAt(mount).serving?.takesBatches?.(agent);
        const claimed = takesBatches ? await tasks.claimBatch(request) : [await tasks.claim(request)];
        for (const [index, task] of claimed.filter((one) => one !== undefined).entries()) {
          const worker = this.#workerAt(index);
          worker.slot.take(task);
          if (index > 0) worker.loop.wake();
        }
      } catch (error) {
        if (!signal.aborted) throw error;
      }
    });
    await journal.sync();
  }

  async #flushResult(slot: TaskSlot): Promise<void> {
    const { inbound } = this.#context;
    const { signal } = this.#stopping;
    await inbound.inboxOf(this.#agent)?.progress.scanNow();
    if (slot.held && inbound.ledger.find(this.#agent, messageIdOf(slot.held))?.state === 'done')
      slot.apply({ type: 'moved' });
    await slot.changes.until(() => !slot.held?.finishing, signal);
    signal.throwIfAborted();
  }
}

function wake({ slot, loop }: Worker): void {
  slot.changes.notify();
  loop.wake();
}
