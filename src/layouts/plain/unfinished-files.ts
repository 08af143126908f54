import type { Stats } from 'node:fs';
import { isSameVersion, statOf } from '../../platform/fs/confined-files.js';
import { openForWriting } from '../../platform/process/processes.js';

const QUIET_MS = 2000;

interface Unfinished {
  stats: Stats;
  dueAt: number;
  reason: string;
}

/** Files that do not parse. Each may still be being written, so none is broken until it has been left alone. */
export class UnfinishedFiles {
  readonly #byPath = new Map<string, Unfinished>();

  note(path: string, stats: Stats, reason: string): void {
    this.#byPath.set(path, { stats, dueAt: performance.now() + QUIET_MS, reason });
  }

  /** Whether the file is as it was when it failed to parse. If not, it is forgotten. */
  isUnchanged(path: string, stats: Stats | undefined): boolean {
    if (isSameVersion(this.#byPath.get(path)?.stats, stats)) return true;
    this.#byPath.delete(path);
    return false;
  }

  /** Files that have not changed for a while, and that no writer has open: `slow-command > hi.json` is not broken. */
  broken(): { path: string; stats: Stats; reason: string }[] {
    const now = performance.now();
    const due = [...this.#byPath].filter(([, { dueAt }]) => dueAt <= now);
    if (due.length === 0) return [];
    const open = openForWriting(new Set(due.map(([path]) => path)));
    for (const [, file] of due) file.dueAt = now + QUIET_MS;
    return due
      .filter(([path]) => this.isUnchanged(path, statOf(path)) && !open.has(path))
      .map(([path, { stats, reason }]) => ({ path, stats, reason }));
  }

  nextDueInMs(): number | undefined {
    let dueAt = Infinity;
    for (const file of this.#byPath.values()) dueAt = Math.min(dueAt, file.dueAt);
    return dueAt === Infinity ? undefined : Math.max(1, Math.ceil(dueAt - performance.now()));
  }
}
