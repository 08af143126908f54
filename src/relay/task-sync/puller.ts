import { randomUUID } from 'node:crypto';
import { asSubject, type BoardTask, isSameIds, isSameView } from '../../core/task/task-view.js';
import type { ShownTask } from '../../layouts/port/task-files.js';
import { type SyncEntry, hasUnsentEdit } from './entries.js';
import type { SyncParts } from './pusher.js';
import type { Scanner } from './scanner.js';

/** A completed task that a host has never shown gets a file only if it is among this many latest. */
const HISTORY_SHOWN = 200;
/** So that a large board does not keep edits waiting. Each pass looks at every task, so their number is bounded too. */
const WRITES_PER_PASS = 100;
const MOST_PASSES = 10;

interface Write {
  task: BoardTask;
  shown: ShownTask;
  entry: SyncEntry | undefined;
}

/** Writes the board into the files, never over an edit that the board has not seen. */
export class Puller {
  readonly #parts: SyncParts;
  readonly #scanner: Scanner;

  constructor(parts: SyncParts, scanner: Scanner) {
    this.#parts = parts;
    this.#scanner = scanner;
  }

  /** Returns false if another pass is due at once. */
  async pull(tasks: ReadonlyMap<number, BoardTask>): Promise<boolean> {
    const { source, entries, board, atGate, held } = this.#parts;
    // A new file's number is not settled, and neither is what a reference to it means.
    const isUnsettled = (entry: SyncEntry): boolean =>
      !held.has(entry) && (!entry.task || (hasUnsentEdit(entry) && !atGate.has(entry)));
    if (entries.list().some(isUnsettled)) return true;
    if (!(await source.ensureFolder())) return true;
    await source.reserveUpTo(board.highestId);
    const removed = entries.list().filter(({ task }) => task && !tasks.get(task.id)?.view);
    for (const entry of removed) if (!(await this.#vacate(entry))) return false;
    for (const entry of removed) entries.delete(entry);

    // References to a renumbered task are rewritten before its old number gets its new meaning.
    const renumbered = entries.list().filter((entry) => entry.madeAs !== undefined && !held.has(entry));
    if (renumbered.length > 0) {
      if (!(await this.#writeAll(this.#due(tasks).filter(({ task, entry }) => entry?.file === task.id))))
        return false;
      for (const entry of renumbered) if (!(await this.#vacate(entry))) return false;
      for (const entry of renumbered) entries.save(entry, { madeAs: undefined });
    }
    const [due, most] = [this.#due(tasks), Math.max(WRITES_PER_PASS, tasks.size / MOST_PASSES)];
    return (await this.#writeAll(due.slice(0, most))) && due.length <= most;
  }

  #due(tasks: ReadonlyMap<number, BoardTask>): Write[] {
    const { entries, board } = this.#parts;
    const byId = new Map(entries.list().map((entry) => [entry.task?.id, entry]));
    const living = [...tasks.values()].filter(({ view }) => view).sort((a, b) => a.id - b.id);
    const blocks = new Map<number, number[]>();
    for (const { id, view } of living) {
      for (const blocker of view?.blockedBy ?? []) {
        if (!blocks.has(blocker)) blocks.set(blocker, []);
        blocks.get(blocker)?.push(id);
      }
    }

    return living.flatMap((task) => {
      const { id, view: whole, reason } = task;
      const [entry, file] = [byId.get(id), this.#scanner.files.get(id)];
      if (!whole || (entry && (hasUnsentEdit(entry) || this.#parts.atGate.has(entry)) && entry.base))
        return [];
      if (
        whole.status === 'completed' &&
        (entry ? entry.fate === 'swept' : id <= board.highestId - HISTORY_SHOWN)
      )
        return [];
      // Somebody is writing it, or it is another task's.
      if (file && !file.isPrivate && (!file.view || entry?.file !== id)) return [];
      // The board keeps a subject as one short line, which is no reason to change its author's file.
      const written = file?.view?.subject ?? whole.subject;
      const subject =
        written === whole.subject || asSubject(written) === whole.subject ? written : whole.subject;
      const view = {
        ...whole,
        subject,
        blockedBy: whole.blockedBy.filter((blocker) => tasks.get(blocker)?.view),
      };
      const shown = { view, blocks: blocks.get(id) ?? [], reason };
      const isShown = file && isSameView(file.view, view) && isSameIds(file.blocks, shown.blocks);
      return isShown ? [] : [{ task, shown, entry }];
    });
  }

  async #writeAll(writes: Write[]): Promise<boolean> {
    const { source, entries, context } = this.#parts;
    if (writes.length === 0) return true;
    const started = writes.map(({ task: { id, born, queue }, shown, entry: known }) => {
      const entry = known ?? { key: randomUUID(), local: shown.view };
      // With no base, a file that turns out to be there is somebody's new task.
      const base = entry.file === undefined ? undefined : entry.base;
      return {
        id,
        shown,
        entry: entries.save(entry, {
          task: { id, born, queue },
          file: id,
          fate: undefined,
          base,
          writing: shown.view,
        }),
      };
    });
    await context.store.sync();
    let isWhole = true;
    // A file that cannot be written holds up no other. The next scan finds out how far it got.
    const failures: unknown[] = [];
    for (const { id, shown, entry } of started) {
      this.#parts.signal.throwIfAborted();
      try {
        const file = await source.write(id, shown, this.#scanner.files.get(id));
        if (file) {
          this.#scanner.noteWritten(id, file);
          entries.save(entry, { base: shown.view, local: shown.view, writing: undefined });
        } else if (entry.base) entries.save(entry, { writing: undefined });
        else entries.delete(entry);
        isWhole &&= file !== undefined;
      } catch (error) {
        failures.push(error);
      }
    }
    if (failures.length > 0) throw failures[0];
    return isWhole;
  }

  /** Takes an entry's file away, unless it has been edited since the scan. */
  async #vacate(entry: SyncEntry): Promise<boolean> {
    const { source, entries, context } = this.#parts;
    const { file: number } = entry;
    const file = number === undefined ? undefined : this.#scanner.files.get(number);
    if (number === undefined || !file) return true;
    entries.save(entry, { writing: entry.local });
    await context.store.sync();
    const isGone = await source.remove(number, file);
    if (isGone) this.#scanner.noteWritten(number, undefined);
    entries.save(entry, { writing: undefined, file: isGone ? undefined : number });
    return isGone;
  }
}
