import { EventEmitter } from 'node:events';
import { hasCode, PostriderError } from '../../core/errors.js';
import {
  asCreated,
  type BoardTask,
  type EditOutcome,
  type FileEdit,
  type TaskView,
} from '../../core/task/task-view.js';
import { aborted, pause, Scope, within } from '../../platform/async/abort.js';
import type { BoardCopy } from './board-copy.js';
import { type SyncEntry, hasUnsentEdit } from './entries.js';
import { FailedEdits } from './failed-edits.js';
import type { SyncContext } from './sync-context.js';
import type { Member } from '../../layouts/port/mount-context.js';

interface Renumbering {
  from: number;
  to: number;
  subject: string;
}

const RENUMBERINGS_KEPT = 200;
/** A completion that takes longer than this goes on in the background. */
const COMPLETION_MS = 250;
/** No board has it, so an entry for it is removed with its file. */
const NO_TASK = { id: 0, born: '', queue: '' };

/** The tasks that this host made, by the file numbers under which it made them. */
type MadeHere = ReadonlyMap<number | undefined, SyncEntry>;

/** A new reference means the task that this host made under that number, whatever id the board gave it. */
function withBoardIds(view: TaskView, base: TaskView, madeHere: MadeHere): TaskView {
  const old = new Set(base.blockedBy);
  const blockedBy = view.blockedBy.map((number) => {
    const blocker = old.has(number) ? undefined : madeHere.get(number);
    if (blocker && !blocker.task)
      throw new PostriderError('wrong_state', `Its blocker, task ${number}, is not on the board yet`);
    return blocker?.task?.id ?? number;
  });
  return { ...view, blockedBy: [...new Set(blockedBy)] };
}

/** A task that is only made pending again goes back to the queue that it was in. */
function givesToQueue(
  { base, edited }: { base: TaskView; edited: TaskView },
  queue: string,
  members: Member[],
): boolean {
  if (edited.owner !== base.owner)
    return members.some(({ name, is }) => is === 'queue' && name === edited.owner);
  return queue !== '' && edited.status === 'pending' && base.status !== 'pending';
}

/** Any other error is the hub's answer to this one edit. */
function rethrowIfDisconnected(error: unknown): void {
  if (!(error instanceof PostriderError) || hasCode(error, 'unreachable', 'cancelled', 'unauthenticated'))
    throw error;
}

/** Passes the files' edits on to the board, and tells their authors what the board did not take. */
export class Pusher extends EventEmitter<{ completionEnded: [] }> {
  /** Completions that are under way. A gate may make them slow, so other edits do not wait for them. */
  readonly completing = new Map<SyncEntry, Promise<unknown>>();
  readonly failed: FailedEdits;
  readonly #context: SyncContext;
  readonly #board: BoardCopy;

  constructor(context: SyncContext, board: BoardCopy) {
    super();
    this.#context = context;
    this.#board = board;
    this.failed = new FailedEdits(context.log);
  }

  renumberings(): Renumbering[] {
    return this.#context.store.table<Renumbering[]>('renumbered').get('latest') ?? [];
  }

  /** `privateNumbers` are taken by files that are not shared. */
  async push(tasks: ReadonlyMap<number, BoardTask>, privateNumbers: number[]): Promise<void> {
    const { entries, source } = this.#context;
    this.#recover(entries.list().filter((entry) => this.#isLost(entry, tasks)));
    // New tasks go first, and in order, since an edit may name any of them as a blocker.
    const made = entries
      .list()
      .filter(({ task }) => !task)
      .sort((a, b) => (a.madeAs ?? 0) - (b.madeAs ?? 0));
    await this.#createAll(made);
    const [wantedId, by] = [Math.max(0, ...privateNumbers), source.authorOf()];
    if (by && wantedId > this.#board.highestId)
      await this.#apply({ type: 'create', wantedId, key: '', by }).catch(rethrowIfDisconnected);
    const madeHere = new Map(entries.list().map((entry) => [entry.madeAs, entry]));
    for (const entry of entries.list().filter(hasUnsentEdit)) {
      if (!entry.task || this.completing.has(entry) || this.failed.isBackingOff(entry)) continue;
      const changing = this.#trySend(entry, () => this.#change(entry, madeHere));
      await (entry.local.status === 'completed' ? this.#complete(entry, changing) : changing);
    }
    this.failed.keepOnly(entries.list().filter((entry) => !entry.task || hasUnsentEdit(entry)));
  }

  /** Returns the error, if the hub refused the edit. */
  async #trySend(entry: SyncEntry, send: () => Promise<void>): Promise<unknown> {
    try {
      await send();
      this.failed.delete(entry);
      return undefined;
    } catch (error) {
      rethrowIfDisconnected(error);
      this.failed.add(entry, error);
      return error;
    }
  }

  async #complete(entry: SyncEntry, changing: Promise<unknown>): Promise<void> {
    // If it fails late, its edit is still unsent, and the next run sends it again.
    const settled = changing
      .catch(() => pause(COMPLETION_MS))
      .then(() => {
        this.completing.delete(entry);
        this.emit('completionEnded');
      });
    this.completing.set(entry, settled);
    await within(new Scope([], COMPLETION_MS), (timeout) => Promise.race([changing, aborted(timeout)]));
  }

  /** Whether the board lost the task by being wiped or restored, which must not count as a deletion. */
  #isLost({ task }: SyncEntry, tasks: ReadonlyMap<number, BoardTask>): boolean {
    if (!task) return false;
    const current = tasks.get(task.id);
    return current ? current.born !== task.born : task.id > this.#board.highestId;
  }

  /** Open tasks are put back on the board. Completed ones lose their files. */
  #recover(lost: SyncEntry[]): void {
    const { entries } = this.#context;
    const isOpen = ({ local, fate }: SyncEntry): boolean => local.status !== 'completed' && !fate;
    const finishedIds = new Set(lost.filter((entry) => !isOpen(entry)).map(({ task }) => task?.id));
    for (const entry of lost) {
      const { task, file, local } = entry;
      if (!task || !isOpen(entry)) {
        entries.save(entry, { task: NO_TASK, base: local, fate: undefined });
        continue;
      }
      // A runner's lease went with the board.
      const wasRunning = local.status === 'in_progress' && local.owner?.includes('/');
      const state = wasRunning ? { status: 'pending' as const, owner: task.queue || undefined } : {};
      const blockedBy = local.blockedBy.filter((id) => !finishedIds.has(id));
      entries.delete(entry);
      // Every host makes the same key, so the task is put back only once.
      entries.save({
        key: `${task.born}.${task.id}`,
        file,
        madeAs: file ?? task.id,
        local: { ...local, ...state, blockedBy },
      });
    }
  }

  async #createAll(made: SyncEntry[]): Promise<void> {
    const { entries, store } = this.#context;
    const due = made.filter((entry) => !this.failed.isBackingOff(entry));
    if (due.length === 0) return;
    // A retry gets the task that the first try made, so the base must be what the first try sent.
    for (const entry of due) if (!entry.base) entries.save(entry, { base: asCreated(entry.local) });
    await store.sync();
    let error: unknown;
    for (const entry of due) {
      if (hasCode(error, 'exhausted')) {
        this.failed.add(entry, error);
        continue;
      }
      error = await this.#trySend(entry, () => this.#create(entry));
      // The board does not have it, and its file has gone.
      if (error && entry.fate) entries.delete(entry);
    }
  }

  async #create(entry: SyncEntry): Promise<void> {
    const { entries, source, store, notify } = this.#context;
    const { key, base, madeAs: wantedId = 1 } = entry;
    const by = source.authorOf(entry.file);
    if (!by) return;
    const { task } = await this.#apply({ type: 'create', wantedId, key, by, view: base });
    if (!task) return;
    const { id, born, queue } = task;
    entries.save(entry, { task: { id, born, queue }, madeAs: id === wantedId ? undefined : wantedId });
    if (id === wantedId || entry.fate) return;
    const { subject } = entry.local;
    const renumberings = [...this.renumberings(), { from: wantedId, to: id, subject }];
    store.table('renumbered').put('latest', renumberings.slice(-RENUMBERINGS_KEPT));
    notify(
      by,
      `Your new task #${wantedId} (${subject}) is now #${id}, because the team's board had given that number to another task. References to it have been changed too.`,
    );
  }

  async #change(entry: SyncEntry, madeHere: MadeHere): Promise<void> {
    const { entries, source, notify } = this.#context;
    const { task, base, local, fate } = entry;
    const by = this.#authorOf(entry) ?? source.authorOf();
    if (!task || !base || !by) return;
    const target = { id: task.id, born: task.born, by };
    if (fate === 'deleted') {
      const [refusal] = (await this.#apply({ type: 'delete', ...target, base })).refusals;
      if (!refusal) entries.delete(entry);
      else {
        entries.save(entry, { fate: undefined, local: base });
        notify(by, `Task #${task.id} (${local.subject}) was not deleted, and its file is back: ${refusal}.`);
      }
      return;
    }
    const edited = withBoardIds(local, base, madeHere);
    const { task: now, refusals } = await this.#apply(
      { type: 'change', ...target, base, edited },
      task.queue,
    );
    // A scan may have read a further edit meanwhile.
    const refusedOwner = refusals.length > 0 && now?.view?.owner !== edited.owner ? edited.owner : undefined;
    entries.save(entry, { refusedOwner, base: edited, local: entry.local === local ? edited : entry.local });
    if (refusals.length === 0) return;
    const advice =
      edited.owner === by && now?.view?.owner !== by ? ' It is not yours: do not work on it.' : '';
    notify(
      by,
      `Your change to task #${task.id} (${edited.subject}) was not applied in full: ${refusals.join('; ').replace(/\.$/, '')}.${advice} Its file shows the team's board again.`,
    );
  }

  /** An agent here that starts or finishes its own task has made that edit. */
  #authorOf({ base, local, file }: SyncEntry): string | undefined {
    const { members, source } = this.#context;
    const ownerIsHere = members().some(({ name, is }) => is === 'local' && name === local.owner);
    return ownerIsHere && local.status !== base?.status && local.status !== 'pending'
      ? local.owner
      : source.authorOf(file);
  }

  async #apply(edit: FileEdit, queue = ''): Promise<EditOutcome> {
    const { gateway, settings, signal, members, codeFolder } = this.#context;
    const [client, options] = [await gateway.taskSync(), { ttlMs: settings.claimGrace, signal }];
    const isOffer = edit.type === 'change' && givesToQueue(edit, queue, members());
    const folder = isOffer ? codeFolder() : undefined;
    const outcome = await (isOffer && folder
      ? client.offer(edit, folder, options)
      : client.apply(edit, options));
    if (outcome.task) this.#board.update(outcome.task);
    return outcome;
  }
}
