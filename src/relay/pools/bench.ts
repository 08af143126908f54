import type { ClaimedTask } from '../../client/task-types.js';
import type { Message } from '../../core/message.js';
import type { Verdict } from '../outbound/clearance.js';
import type { SeatContext } from './holding.js';
import { Seat } from './seat.js';

/** One agent's seats: one, or as many as its largest batch had tasks. It claims again once all are free. */
export class Bench {
  readonly #context: SeatContext;
  readonly #agent: string;
  readonly #queue: () => string | undefined;
  readonly #first: Seat;
  readonly #further = new Map<number, Seat>();

  constructor(context: SeatContext, agent: string, queue: () => string | undefined) {
    this.#context = context;
    this.#agent = agent;
    this.#queue = queue;
    const bench = {
      isEmpty: () => !this.holdsTask,
      takesBatches() {
        const mount = context.inbound.inboxOf(agent)?.mount;
        return (mount && context.mountAt(mount).takesBatches?.(agent)) ?? false;
      },
      seat: (tasks: ClaimedTask[]) => tasks.forEach((task, index) => this.open(index + 1).take(task)),
    };
    this.#first = new Seat(context, { agent, key: agent, queue, bench, onFree: () => undefined });
  }

  get holdsTask(): boolean {
    return this.#seats().some((seat) => seat.holdsTask);
  }

  /** A further seat, with whatever the journal has in it. */
  open(number: number): Seat {
    const options = {
      agent: this.#agent,
      key: `${this.#agent}/${number}`,
      queue: this.#queue,
      onFree: () => this.#first.hint(),
    };
    const seat = this.#further.get(number) ?? new Seat(this.#context, options);
    this.#further.set(number, seat);
    return seat;
  }

  hint(): void {
    for (const seat of this.#seats()) seat.hint();
  }

  onSignOfLife(): void {
    this.#first.onSignOfLife();
  }

  judge(reply: Message): Promise<Verdict> {
    return (this.#seats().find((seat) => seat.knows(reply.replyTo ?? '')) ?? this.#first).judge(reply);
  }

  async settle(): Promise<void> {
    await Promise.all(this.#seats().map((seat) => seat.settle()));
  }

  async stop(): Promise<void> {
    await Promise.all(this.#seats().map((seat) => seat.stop()));
  }

  #seats(): Seat[] {
    return [this.#first, ...this.#further.values()];
  }
}
