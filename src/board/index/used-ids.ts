import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

/**
 * Whether a relay's key for a new task says that it restores, from the relay's files, a task that the board
 * has lost.
 */
export const isRestored = (key: string): boolean => /^\d{4}-.+Z\.\d+$/.test(key);

/** The highest task id that a gateway has seen. It is kept apart from the store, which may forget it. */
export class UsedIds {
  readonly #path: string | undefined;
  #highest = 0;

  /** Without a file, it lasts as long as the process. */
  constructor(path?: string) {
    this.#path = path;
    if (path) this.#highest = highestIdIn(path);
  }

  get highest(): number {
    return this.#highest;
  }

  /**
   * Written before the id is given out, so it survives a kill. The hub's next checkpoint syncs it to disk
   * within a second.
   */
  note(id: number): void {
    if (!(id > this.#highest)) return;
    const isFirst = this.#highest === 0;
    this.#highest = id;
    if (!this.#path) return;
    try {
      if (isFirst) mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
      // In place: the number only grows, and needs no space on a full disk.
      writeFileSync(this.#path, String(id), { flag: isFirst ? 'w' : 'r+', mode: 0o600 });
    } catch {
      // The task is made all the same. The hub's checkpoint is in the same folder, and its failure shows in `status`.
    }
  }
}

/** 0 if the file is missing or damaged. */
export function highestIdIn(path: string): number {
  try {
    return Number(/^\d{1,12}$/.exec(readFileSync(path, 'utf8'))?.[0] ?? 0);
  } catch {
    return 0;
  }
}
