import { randomUUID } from 'node:crypto';
import { asSubject, type BoardTask, isSameIds, isSameView } from '../../core/task/task-view.js';
import type { ShownTask } from '../../layouts/port/task-files.js';
import type { BoardCopy } from './board-copy.js';
import { type SyncEntry, hasUnsentEdit } from './entries.js';
import type { Pusher } from './pusher.js';
import type { Scanner } from './scanner.js';
import type { SyncContext } from './sync-context.js';

/** A completed task that a host has never shown gets a file only if it is among this many latest. */
const HISTORY_SHOWN = 200;
/** A large board is written in several runs, so that edits need not wait. Each run reads every task, so runs are few. */
const WRITES_PER_RUN = 100;
const MAX_RUNS = 10;

type PullerContext = SyncContext & { board: BoardCopy; scanner: Scanner; pusher: Pusher };

interface Write {
  task: BoardTask;
  shown: ShownTask;
  entry: SyncEntry | undefined;
}

/** Writes the board into the files, never over an edit that the board has not seen. */
export class Puller {
  readonly #context: PullerContext;

  constructor(context: PullerContext) {
    this.#context = context;
  }

  /** Returns false if another run is due at once. */
  async pull(tasks: ReadonlyMap<number, BoardTask>): Promise<boolean> {
    const { source, entries, board, pusher } = this.#context;
    const { completing, failed } = pusher;
    // A new file's number is not settled, and neither is what a reference to it means.
    const isUnsettled = (entry: SyncEntry): boolean =>
      !failed.has(entry) && (!entry.task || (hasUnsentEdit(entry) && !completing.has(entry)));
    if (entries.list().some(isUnsettled)) return true;
    if (!(await source.ensureFolder())) return true;
    await source.reserveUpTo(board.highestId);
    const removed = entries.list().filter(({ task }) => task && !tasks.get(task.id)?.view);
    for (const entry of removed) if (!(await this.#removeFile(entry))) return false;
    for (const entry of removed) entries.delete(entry);

    // References to a renumbered task are rewritten before its old number gets its new meaning.
    const renumbered = entries.list().filter((entry) => entry.madeAs !== undefined && !failed.has(entry));
    if (renumbered.length > 0) {
      if (!(await this.#writeAll(this.#due(tasks).filter(({ task, entry }) => entry?.file === task.id))))
        return false;
      for (const entry of renumbered) if (!(await this.#removeFile(entry))) return false;
      for (const entry of renumbered) entries.save(entry, { madeAs: undefined });
    }
    const [due, maxWrites] = [this.#due(tasks), Math.max(WRITES_PER_RUN, tasks.size / MAX_RUNS)];
    return (await this.#writeAll(due.slice(0, maxWrites))) && due.length <= maxWrites;
  }

  #due(tasks: ReadonlyMap<number, BoardTask>): Write[] {
    const { entries, board, scanner, pusher } = this.#context;
    const byId = new Map(entries.list().map((entry) => [entry.task?.id, entry]));
    const existing = [...tasks.values()].filter(({ view }) => view).sort((a, b) => a.id - b.id);
    const blocks = new Map<number, number[]>();
    for (const { id, view } of existing) {
      for (const blocker of view?.blockedBy ?? []) {
        if (!blocks.has(blocker)) blocks.set(blocker, []);
        blocks.get(blocker)?.push(id);
      }
    }

    return existing.flatMap((task) => {
      const { id, view: onBoard, reason } = task;
      const [entry, file] = [byId.get(id), scanner.files.get(id)];
      if (!onBoard || (entry && (hasUnsentEdit(entry) || pusher.completing.has(entry)) && entry.base))
        return [];
      if (
        onBoard.status === 'completed' &&
        (entry ? entry.fate === 'swept' : id <= board.highestId - HISTORY_SHOWN)
      )
        return [];
      // Somebody is writing it, or it is another task's.
      if (file && !file.isPrivate && (!file.view || entry?.file !== id)) return [];
      // The board keeps a subject as one short line, which is no reason to change its author's file.
      const written = file?.view?.subject ?? onBoard.subject;
      const subject =
        written === onBoard.subject || asSubject(written) === onBoard.subject ? written : onBoard.subject;
      const view = {
        ...onBoard,
        subject,
        blockedBy: onBoard.blockedBy.filter((blocker) => tasks.get(blocker)?.view),
      };
      const shown = { view, blocks: blocks.get(id) ?? [], reason };
      const isShown = file && isSameView(file.view, view) && isSameIds(file.blocks, shown.blocks);
      return isShown ? [] : [{ task, shown, entry }];
    });
  }

  async #writeAll(writes: Write[]): Promise<boolean> {
    const { source, entries, store, scanner } = this.#context;
    if (writes.length === 0) return true;
    const started = writes.map(({ task: { id, born, queue }, shown, entry: known }) => {
      const entry = known ?? { key: randomUUID(), local: shown.view };
      // With no base, a file that turns out to be there is somebody's new task.
      const base = entry.file === undefined ? undefined : entry.base;
      const changes = { task: { id, born, queue }, file: id, fate: undefined, base, writing: shown.view };
      return { id, shown, entry: entries.save(entry, changes) };
    });
    await store.sync();
    let wroteAll = true;
    // A file that cannot be written holds up no other. The next scan finds out how far it got.
    const failures: unknown[] = [];
    for (const { id, shown, entry } of started) {
      this.#context.signal.throwIfAborted();
      try {
        const file = await source.write(id, shown, scanner.files.get(id));
        if (file) {
          scanner.recordWrite(id, file);
          entries.save(entry, { base: shown.view, local: shown.view, writing: undefined });
        } else if (entry.base) entries.save(entry, { writing: undefined });
        else entries.delete(entry);
        wroteAll &&= file !== undefined;
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
    return wroteAll;
  }

  /** Removes an entry's file, unless it has been edited since the scan. */
  async #removeFile(entry: SyncEntry): Promise<boolean> {
    const { source, entries, store, scanner } = this.#context;
    const { file: number } = entry;
    const file = number === undefined ? undefined : scanner.files.get(number);
    if (number === undefined || !file) return true;
    entries.save(entry, { writing: entry.local });
    await store.sync();
    const isGone = await source.remove(number, file);
    if (isGone) scanner.recordWrite(number, undefined);
    entries.save(entry, { writing: undefined, file: isGone ? undefined : number });
    return isGone;
  }
}
