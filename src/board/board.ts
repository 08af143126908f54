import { EventEmitter } from 'node:events';
import type { BoardEntry, BoardStore } from '../broker/board-store.js';
import { messageOf, PostriderError } from '../core/errors.js';
import { BOARD_SHARE } from '../core/limits.js';
import type { Logger } from '../core/logger.js';
import { expire } from '../core/task-leases.js';
import { create, type NewTask, stamped, type Task, unusedId } from '../core/task.js';
import { Scope, Turns, within } from '../platform/waiting.js';
import { RecentEntries } from './recent-entries.js';
import { TaskIndex } from './task-index.js';

const WIDEST_GAP = 10_000;

type Rule = (task: Task) => Task;

/** A team's board as one gateway sees it, for as long as one unbroken reading of the store lasts. */
export class Board extends EventEmitter<{ written: [Task] }> {
  readonly index: TaskIndex;
  /** Aborted when this view has lost touch with the store. */
  readonly signal: AbortSignal;
  readonly #store: BoardStore;
  readonly #run: Scope;
  readonly #log: Logger;
  readonly #creations = new Turns();
  readonly #recent = new RecentEntries();
  #followedRevision = 0;
  #capacityBytes: number | undefined;

  constructor(store: BoardStore, run: Scope, log: Logger) {
    super();
    this.#store = store;
    this.#run = run;
    this.#log = log;
    this.signal = run.signal;
    this.index = new TaskIndex((id, revision) => void this.#expire(id, revision));
  }

  readonly knows = (id: number, revision: number): boolean => (this.index.get(id)?.revision ?? 0) >= revision;

  onFollowed(entry: BoardEntry): void {
    this.#followedRevision = entry.revision;
    this.#apply(entry);
    this.index.changes.notify();
  }

  /** Waits until the index shows everything that any gateway has written so far. */
  async catchUp(): Promise<void> {
    const latest = await this.#store.latestRevision();
    const isCaughtUp = (): boolean => this.#followedRevision >= latest;
    await within(new Scope([this.signal], 10_000), (signal) => this.index.changes.until(isCaughtUp, signal));
    if (!isCaughtUp()) throw boardIsAway();
  }

  /** With `wantedId`, ids up to that one are passed over, if it is free. */
  create(fields: NewTask, wantedId = 0): Promise<Task> {
    return this.#creations.take(async () => {
      for (;;) {
        if (this.signal.aborted) throw boardIsAway();
        const earlier = fields.creation && this.index.createdWith(fields.creation.key);
        const repeated = earlier && (await this.#repeatOf(earlier, fields));
        if (repeated) return repeated;
        await this.#assertRoom();
        await this.assertBlockersExist(fields.blockedBy);
        if (await this.#passOverIdsBelow(wantedId, fields.createdBy)) continue;
        // Any wait may bring the key to light, so none may come between this look and the choice of an id.
        if (fields.creation && this.index.createdWith(fields.creation.key)) continue;
        const task = create(this.index.nextId, fields, new Date().toISOString());
        if (await this.#put(task, 0)) return task;
        // Another gateway took that id, perhaps for this very task.
        await this.read(task.id);
      }
    });
  }

  /** Keeps the ids up to this one from being given to a task. */
  async reserveIdsUpTo(id: number, by: string): Promise<void> {
    await this.#creations.take(() => this.#passOverIdsBelow(id + 1, by));
  }

  async assertBlockersExist(ids: number[]): Promise<void> {
    const isUnknown = (id: number): boolean =>
      !this.index.get(id) || this.index.get(id)?.removed !== undefined;
    if (ids.some(isUnknown)) await this.catchUp();
    const unknown = ids.find(isUnknown);
    if (unknown !== undefined)
      throw new PostriderError('not_found', `There is no task ${unknown} to be a blocker`);
  }

  async get(id: number): Promise<Task> {
    return existing((await this.#readTask(id)).task);
  }

  /** Applies a rule to the task as the store has it now, trying again whenever somebody else writes first. */
  change(id: number, rule: Rule): Promise<Task> {
    return this.changeEvenIfRemoved(id, (task) => rule(existing(task)));
  }

  async changeEvenIfRemoved(id: number, rule: Rule): Promise<Task> {
    const guessed = await this.#changeUnread(this.#recent.get(id), rule);
    if (guessed) return guessed;
    for (;;) {
      const { task, revision } = await this.#readTask(id);
      const changed = await this.#write(task, rule(task), revision);
      if (changed) return changed;
    }
  }

  /** Applies a rule only if the task is still at the revision that the index saw. */
  async changeAt(id: number, revision: number, rule: Rule): Promise<Task | undefined> {
    const recent = this.#recent.get(id);
    const guessed = recent?.revision === revision && (await this.#changeUnread(recent, rule));
    if (guessed) return guessed;
    const entry = await this.read(id);
    if (!entry || entry.revision < revision) {
      // The store has gone back in time, so nothing that the index knows can be trusted.
      this.#run.end();
      throw boardIsAway();
    }
    return entry.task && entry.revision === revision
      ? this.#write(entry.task, rule(entry.task), revision)
      : undefined;
  }

  /** Asks the store, and brings the index up to date with the answer. */
  async read(id: number): Promise<BoardEntry | undefined> {
    const entry = await this.#store.get(id);
    if (entry) this.#apply(entry);
    return entry;
  }

  #apply(entry: BoardEntry): void {
    if (this.knows(entry.id, entry.revision)) return;
    this.#recent.note(entry);
    this.index.apply(entry);
  }

  /** Our copy may be stale, so only a write that the store takes counts. A refusal or a repeat is for a read to find. */
  async #changeUnread(entry: BoardEntry | undefined, rule: Rule): Promise<Task | undefined> {
    if (!entry?.task || this.signal.aborted) return undefined;
    let next: Task;
    try {
      next = rule(entry.task);
    } catch {
      return undefined;
    }
    return next === entry.task ? undefined : this.#write(entry.task, next, entry.revision);
  }

  /** The rest is for claims and results: a board that is full to the last byte could finish nothing. */
  async #assertRoom(): Promise<void> {
    this.#capacityBytes ??= await this.#store.capacityBytes();
    if (this.index.bytes < BOARD_SHARE * this.#capacityBytes) return;
    throw new PostriderError(
      'exhausted',
      'The board is too full for new tasks: delete finished ones, lower limits.taskKeep or raise storage.boardBytes',
    );
  }

  /** Every id has an entry, since a gap would look like one that this gateway has yet to see. Returns whether it wrote. */
  async #passOverIdsBelow(id: number, createdBy: string): Promise<boolean> {
    const gap = id - this.index.nextId;
    if (gap <= 0 || gap > WIDEST_GAP) return false;
    while (this.index.nextId < id) {
      if (this.signal.aborted) throw boardIsAway();
      const trace = unusedId(this.index.nextId, createdBy, new Date().toISOString());
      if (!(await this.#put(trace, 0))) await this.read(trace.id);
    }
    return true;
  }

  async #write(old: Task, next: Task, revision: number): Promise<Task | undefined> {
    if (next === old) return old;
    const task = stamped(next, revision, new Date().toISOString());
    return (await this.#put(task, revision)) ? task : undefined;
  }

  async #put(task: Task, revision: number): Promise<boolean> {
    const entry = await this.#store.put(task, revision);
    if (!entry) return false;
    this.#apply(entry);
    this.emit('written', task);
    return true;
  }

  async #readTask(id: number): Promise<{ task: Task; revision: number }> {
    const entry = await this.read(id);
    if (!entry) throw new PostriderError('not_found', `There is no task ${id}`);
    if (!entry.task)
      throw new PostriderError('unsupported', `This gateway cannot read task ${id}: ${entry.fault ?? ''}`);
    return { task: entry.task, revision: entry.revision };
  }

  /** Undefined if the task has been removed, which frees its key. */
  async #repeatOf(id: number, { creation }: NewTask): Promise<Task | undefined> {
    const { task } = await this.#readTask(id);
    if (task.removed) return undefined;
    if (task.creation?.digest === creation?.digest) return task;
    throw new PostriderError(
      'already_exists',
      `That idempotency key was used for a different task, number ${id}`,
    );
  }

  async #expire(id: number, revision: number): Promise<void> {
    try {
      const task = await this.changeAt(id, revision, expire);
      if (task) this.#log.info({ task: id, fence: task.fence }, 'A lease expired');
    } catch (error) {
      // The next view times the lease again.
      if (!this.signal.aborted)
        this.#log.warn({ task: id, cause: messageOf(error) }, 'Cannot expire a lease');
      this.#run.end();
    }
  }
}

function existing(task: Task): Task {
  if (task.removed) throw new PostriderError('not_found', `Task ${task.id} was ${task.removed}`);
  return task;
}

export function boardIsAway(): PostriderError {
  return new PostriderError('unreachable', 'The gateway has lost touch with the board: try again');
}
