import type { ClaimedTask } from '../../client/tasks/task-types.js';
import type { Mail } from '../../core/mail/message.js';
import type { Decision } from '../outbound/approval-queue.js';
import type { SlotContext } from './task-run.js';
import { TaskSlot } from './task-slot.js';

/** One agent's seats: one, or as many as its largest batch had tasks. It claims again once all are free. */
export class WorkerPool {
  readonly #context: SlotContext;
  readonly #agent: string;
  readonly #queue: () => string | undefined;
  readonly #first: TaskSlot;
  readonly #further = new Map<number, TaskSlot>();

  constructor(context: SlotContext, agent: string, queue: () => string | undefined) {
    this.#context = context;
    this.#agent = agent;
    this.#queue = queue;
    const pool = {
      isEmpty: () => !this.holdsTask,
      takesBatches() {
        const mount = context.inbound.inboxOf(agent)?.mount;
        return (mount && context.mountAt(mount).takesBatches?.(agent)) ?? false;
      },
      seat: (tasks: ClaimedTask[]) => tasks.forEach((task, index) => this.open(index + 1).take(task)),
    };
    this.#first = new TaskSlot(context, { agent, key: agent, queue, bench: pool, onFree: () => undefined });
  }

  get holdsTask(): boolean {
    return this.#slots().some((slot) => slot.holdsTask);
  }

  /** A further seat, with whatever the journal has in it. */
  open(number: number): TaskSlot {
    const options = {
      agent: this.#agent,
      key: `${this.#agent}/${number}`,
      queue: this.#queue,
      onFree: () => this.#first.hint(),
    };
    const slot = this.#further.get(number) ?? new TaskSlot(this.#context, options);
    this.#further.set(number, slot);
    return slot;
  }

  hint(): void {
    for (const slot of this.#slots()) slot.hint();
  }

  onSignOfLife(): void {
    this.#first.onSignOfLife();
  }

  judge(reply: Mail): Promise<Decision> {
    return (this.#slots().find((slot) => slot.knows(reply.replyTo ?? '')) ?? this.#first).judge(reply);
  }

  async settle(): Promise<void> {
    await Promise.all(this.#slots().map((slot) => slot.settle()));
  }

  async stop(): Promise<void> {
    await Promise.all(this.#slots().map((slot) => slot.stop()));
  }

  #slots(): TaskSlot[] {
    return [this.#first, ...this.#further.values()];
  }
}
