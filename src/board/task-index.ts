import { OrderedMap } from '@js-sdsl/ordered-map';
import type { BoardEntry } from '../broker/board-store.js';
import type { TaskStatus } from '../core/vocabulary.js';
import { Condition } from '../platform/waiting.js';

/** What the index keeps of a task. The rest stays in the store. */
export interface Summary {
  id: number;
  revision: number;
  queue: string;
  status: TaskStatus;
  priority: number;
  claimKey?: string;
  /** Pending, and past its backoff. */
  claimable: boolean;
  timer?: NodeJS.Timeout;
}

const rankOf = ({ priority, id }: Summary): number => priority * 2 ** 40 + id;

/**
 * A gateway's view of the board. It only proposes: the store's compare-and-set decides.
 * Its timers run on the monotonic clock from when it saw a revision, so no wall clock ends a lease.
 */
export class TaskIndex {
  readonly changes = new Condition();
  /** The lowest id not seen. Ids are given in order, so a creator has seen every key that came before. */
  nextId = 1;
  readonly #onExpired: (id: number, revision: number) => void;
  readonly #tasks = new Map<number, Summary | undefined>();
  readonly #offers = new Map<string, OrderedMap<number, Summary>>();
  readonly #reserved = new Set<number>();
  readonly #idByCreationKey = new Map<string, number>();
  readonly #idByClaimKey = new Map<string, number>();
  #closed = false;

  constructor(onExpired: (id: number, revision: number) => void) {
    this.#onExpired = onExpired;
  }

  apply({ id, revision, task }: BoardEntry): void {
    const old = this.#tasks.get(id);
    if (this.#closed || (old && old.revision >= revision)) return;
    if (old) this.#forget(old);
    this.#tasks.set(id, undefined);
    while (this.#tasks.has(this.nextId)) this.nextId++;
    if (task) {
      const { queue, status, priority, lease, backoffMs, creation } = task;
      const summary: Summary = {
        id,
        revision,
        queue,
        status,
        priority,
        claimKey: lease?.claimKey,
        claimable: false,
      };
      this.#tasks.set(id, summary);
      if (creation) this.#idByCreationKey.set(creation.key, id);
      if (lease?.claimKey) this.#idByClaimKey.set(lease.claimKey, id);
      if (lease) summary.timer = setTimeout(this.#onExpired, lease.ttlMs, id, revision);
      else if (status === 'pending' && backoffMs)
        summary.timer = setTimeout(this.#makeClaimable, backoffMs, summary);
      else if (status === 'pending') this.#makeClaimable(summary);
    }
    this.changes.notify();
  }

  get(id: number): Summary | undefined {
    return this.#tasks.get(id);
  }

  /** In id order. */
  *after(id: number): Generator<Summary> {
    for (let next = id + 1; next < this.nextId; next++) {
      const summary = this.#tasks.get(next);
      if (summary) yield summary;
    }
  }

  createdWith(key: string): number | undefined {
    return this.#idByCreationKey.get(key);
  }

  claimedWith(key: string): number | undefined {
    return this.#idByClaimKey.get(key);
  }

  /** Sets the best task aside, so that this gateway's claimants do not race for it. Call `unreserve` after. */
  reserve(wanted: { queue: string } | { id: number }): Summary | undefined {
    const summary =
      'id' in wanted ? this.#tasks.get(wanted.id) : this.#offers.get(wanted.queue)?.front()?.[1];
    if (!summary?.claimable || this.#reserved.has(summary.id)) return undefined;
    this.#reserved.add(summary.id);
    this.#offers.get(summary.queue)?.eraseElementByKey(rankOf(summary));
    return summary;
  }

  unreserve(id: number): void {
    this.#reserved.delete(id);
    const summary = this.#tasks.get(id);
    if (summary?.claimable) this.#makeClaimable(summary);
  }

  close(): void {
    this.#closed = true;
    for (const summary of this.#tasks.values()) clearTimeout(summary?.timer);
  }

  readonly #makeClaimable = (summary: Summary): void => {
    summary.claimable = true;
    if (this.#reserved.has(summary.id)) return;
    const offers = this.#offers.get(summary.queue) ?? new OrderedMap<number, Summary>();
    this.#offers.set(summary.queue, offers);
    offers.setElement(rankOf(summary), summary);
    this.changes.notify();
  };

  #forget(summary: Summary): void {
    clearTimeout(summary.timer);
    if (summary.claimable) this.#offers.get(summary.queue)?.eraseElementByKey(rankOf(summary));
    if (summary.claimKey) this.#idByClaimKey.delete(summary.claimKey);
  }
}
