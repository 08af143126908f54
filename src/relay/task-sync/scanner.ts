import { randomUUID } from 'node:crypto';
import { isSameView } from '../../core/task/task-view.js';
import type { TaskFile } from '../../layouts/port/task-files.js';
import { type SyncEntry, rebased } from './entries.js';
import type { SyncContext } from './sync-context.js';

/** Files that vanish within this time of each other vanish together. */
const TOGETHER_MS = 500;
/** A file that appeared this recently may have come just after the tool's cleanup. */
const JUST_ARRIVED_MS = 300;

const isOpen = ({ local }: SyncEntry): boolean => local.status !== 'completed';

/** Journals what the tool has done to its task files. It needs no hub, so nothing is missed while that is away. */
export class Scanner {
  /** As of the last scan, with the relay's own writes since. */
  files = new Map<number, TaskFile>();
  /** When a scan last found a change. */
  changedAt = -Infinity;
  readonly #context: SyncContext;
  readonly #arrivedAt = new Map<number, number>();
  readonly #missingSince = new Map<SyncEntry, number>();
  #hasWatched = false;

  constructor(context: SyncContext) {
    this.#context = context;
  }

  /** Whether files have vanished, and it is too early to say why. */
  get isUndecided(): boolean {
    return this.#missingSince.size > 0;
  }

  /** Returns how soon to scan again, if that is needed without a hint. */
  scan(): number | undefined {
    const { source, entries } = this.#context;
    const found = source.read();
    const wasEmptied = source.wasEmptied();
    const before = this.files;
    this.files = new Map(found);
    const byFile = new Map(entries.list().map((entry) => [entry.file, entry]));
    for (const [number, { view, version }] of this.files) {
      let entry = byFile.get(number);
      if (this.#hasWatched && !before.has(number)) this.#arrivedAt.set(number, performance.now());
      if (entry) this.#missingSince.delete(entry);
      if (entry && view && wasEmptied && view.subject !== entry.local.subject) {
        // The tool has started its numbers again, so this is another task.
        entries.save(entry, { file: undefined, fate: isOpen(entry) ? undefined : 'swept' });
        entry = undefined;
      }
      if (!view || (entry && version === before.get(number)?.version && !entry.writing)) continue;
      this.changedAt = performance.now();
      // A file that was there already stopped the relay from writing its own.
      if (
        !entry ||
        (entry.writing &&
          !entry.base &&
          (entry.writing.subject !== view.subject || entry.writing.description !== view.description))
      ) {
        if (entry) entries.delete(entry);
        entries.save({ key: randomUUID(), file: number, madeAs: number, local: view });
      } else if (entry.writing || !isSameView(entry.local, view)) {
        const { base, writing } = entry;
        entries.save(entry, {
          local: view,
          base: writing ? rebased(base ?? writing, writing, view) : base,
          writing: undefined,
        });
      }
    }
    const now = performance.now();
    for (const entry of entries.list()) {
      if (entry.file === undefined || this.files.has(entry.file) || this.#missingSince.has(entry)) continue;
      if (entry.writing) entries.save(entry, { file: undefined, writing: undefined, base: entry.local });
      else this.#missingSince.set(entry, now);
    }
    const waitMs = Math.max(...this.#missingSince.values()) + TOGETHER_MS - now;
    if (this.#hasWatched && waitMs > 0) return Math.ceil(waitMs);
    this.#classifyMissing({ wasWatching: this.#hasWatched && found !== undefined });
    this.#hasWatched = true;
    return undefined;
  }

  recordWrite(number: number, file: TaskFile | undefined): void {
    if (file) this.files.set(number, file);
    else this.files.delete(number);
    this.#arrivedAt.set(number, performance.now());
  }

  #classifyMissing({ wasWatching }: { wasWatching: boolean }): void {
    const { source, entries, log, notify } = this.#context;
    const missing = [...this.#missingSince.keys()];
    const vanishedAt = Math.min(...this.#missingSince.values());
    this.#missingSince.clear();
    // The tool cleans up only when every task is completed, and then removes every file.
    const wasNoCleanup = (): boolean =>
      [...this.files].some(
        ([number, { view }]) =>
          view && (this.#arrivedAt.get(number) ?? -Infinity) < vanishedAt - JUST_ARRIVED_MS,
      );
    const restored: number[] = [];
    for (const entry of missing) {
      const isDeletion = wasWatching && missing.length === 1 && (isOpen(entry) || wasNoCleanup());
      if (!isDeletion && isOpen(entry)) restored.push(entry.file ?? 0);
      entries.save(entry, {
        file: undefined,
        fate: isDeletion ? 'deleted' : isOpen(entry) ? undefined : 'swept',
      });
    }
    const lead = source.authorOf();
    if (restored.length === 0 || !lead) return;
    const why = wasWatching ? 'vanished together' : 'vanished while the relay was not watching';
    log.warn({ tasks: restored }, `Task files ${why}, and are restored`);
    const which = restored
      .sort((a, b) => a - b)
      .map((number) => `#${number}`)
      .join(', ');
    notify(
      lead,
      `The files of open tasks ${why}, so they are restored from the team's board: ${which}. To delete tasks for everybody, delete them one at a time, a second apart.`,
    );
  }
}
