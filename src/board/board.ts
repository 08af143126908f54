import type { BoardEntry, BoardStore } from '../broker/board-store.js';
import { messageOf, PostriderError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import * as rules from '../core/task.js';
import type { NewTask, Task } from '../core/task.js';
import type { TaskStatus } from '../core/vocabulary.js';
import { Scope, Turns, within } from '../platform/waiting.js';
import { TaskIndex } from './task-index.js';

export interface TaskFilter {
  queue?: string;
  status?: TaskStatus;
}

/** A team's board as one gateway sees it, for as long as one unbroken reading of the store lasts. */
export class Board {
  readonly index: TaskIndex;
  /** Aborted when this view has lost touch with the store. */
  readonly signal: AbortSignal;
  readonly #store: BoardStore;
  readonly #run: Scope;
  readonly #log: Logger;
  readonly #creations = new Turns();
  #followedRevision = 0;

  constructor(store: BoardStore, run: Scope, log: Logger) {
    this.#store = store;
    this.#run = run;
    this.#log = log;
    this.signal = run.signal;
    this.index = new TaskIndex((id, revision) => void this.#expire(id, revision));
  }

  onFollowed(entry: BoardEntry): void {
    this.#followedRevision = entry.revision;
    this.index.apply(entry);
    this.index.changes.notify();
  }

  /** Waits until the index shows everything that any gateway has written so far. */
  async catchUp(): Promise<void> {
    const latest = await this.#store.latestRevision();
    const isCaughtUp = (): boolean => this.#followedRevision >= latest;
    await within(new Scope([this.signal], 10_000), (signal) => this.index.changes.until(isCaughtUp, signal));
    if (!isCaughtUp()) throw boardIsAway();
  }

  create(fields: NewTask): Promise<Task> {
    return this.#creations.take(async () => {
      for (;;) {
        if (this.signal.aborted) throw boardIsAway();
        const earlier = fields.creation && this.index.createdWith(fields.creation.key);
        if (earlier) return this.#repeatOf(earlier, fields);
        const task = rules.create(this.index.nextId, fields, new Date().toISOString());
        if (await this.#put(task, 0)) return task;
        // Another gateway took that id, perhaps for this very task.
        await this.#read(task.id);
      }
    });
  }

  async get(id: number): Promise<Task> {
    return (await this.#readTask(id)).task;
  }

  async list(
    filter: TaskFilter,
    page: { afterId: number; size: number },
  ): Promise<{ tasks: Task[]; lastId?: number }> {
    await this.catchUp();
    const matches = ({ queue, status }: Pick<Task, 'queue' | 'status'>): boolean =>
      (filter.queue ?? queue) === queue && (filter.status ?? status) === status;
    const ids: number[] = [];
    for (const summary of this.index.after(page.afterId)) {
      if (matches(summary) && ids.push(summary.id) > page.size) break;
    }
    const entries = await Promise.all(ids.slice(0, page.size).map((id) => this.#read(id)));
    const tasks = entries.flatMap((entry) => entry?.task ?? []).filter(matches);
    return { tasks, lastId: ids.length > page.size ? ids[page.size - 1] : undefined };
  }

  async countUnfinished(queue: string): Promise<{ pending: number; inProgress: number }> {
    await this.catchUp();
    const counts = { pending: 0, inProgress: 0 };
    for (const summary of this.index.after(0)) {
      if (summary.queue !== queue) continue;
      if (summary.status === 'pending') counts.pending++;
      if (summary.status === 'in_progress') counts.inProgress++;
    }
    return counts;
  }

  /** Applies a rule to the task as the store has it now, trying again whenever somebody else writes first. */
  async change(id: number, rule: (task: Task) => Task): Promise<Task> {
    for (;;) {
      const { task, revision } = await this.#readTask(id);
      const changed = await this.#write(task, rule(task), revision);
      if (changed) return changed;
    }
  }

  /** Applies a rule only if the task is still at the revision that the index saw. */
  async changeAt(id: number, revision: number, rule: (task: Task) => Task): Promise<Task | undefined> {
    const entry = await this.#read(id);
    if (!entry || entry.revision < revision) {
      // The store has gone back in time, so nothing that the index knows can be trusted.
      this.#run.end();
      throw boardIsAway();
    }
    return entry.task && entry.revision === revision
      ? this.#write(entry.task, rule(entry.task), revision)
      : undefined;
  }

  async #write(old: Task, next: Task, revision: number): Promise<Task | undefined> {
    if (next === old) return old;
    const stamped = { ...next, updatedAt: new Date().toISOString() };
    return (await this.#put(stamped, revision)) ? stamped : undefined;
  }

  async #put(task: Task, revision: number): Promise<boolean> {
    const entry = await this.#store.put(task, revision);
    if (entry) this.index.apply(entry);
    return entry !== undefined;
  }

  async #read(id: number): Promise<BoardEntry | undefined> {
    const entry = await this.#store.get(id);
    if (entry) this.index.apply(entry);
    return entry;
  }

  async #readTask(id: number): Promise<{ task: Task; revision: number }> {
    const entry = await this.#read(id);
    if (!entry) throw new PostriderError('not_found', `There is no task ${id}`);
    if (!entry.task)
      throw new PostriderError('unsupported', `This gateway cannot read task ${id}: see its log`);
    return { task: entry.task, revision: entry.revision };
  }

  async #repeatOf(id: number, { creation }: NewTask): Promise<Task> {
    const task = await this.get(id);
    if (task.creation?.digest === creation?.digest) return task;
    throw new PostriderError(
      'already_exists',
      `That idempotency key was used for a different task, number ${id}`,
    );
  }

  async #expire(id: number, revision: number): Promise<void> {
    try {
      const task = await this.changeAt(id, revision, rules.expire);
      if (task) this.#log.info({ task: id, fence: task.fence }, 'A lease expired');
    } catch (error) {
      // The next view times the lease again.
      if (!this.signal.aborted)
        this.#log.warn({ task: id, cause: messageOf(error) }, 'Cannot expire a lease');
      this.#run.end();
    }
  }
}

export function boardIsAway(): PostriderError {
  return new PostriderError('unreachable', 'The gateway has lost touch with the board: try again');
}
