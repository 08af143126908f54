import { existsSync, rmdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { entriesOf } from '../layouts/kit/detection.js';
import { statOf } from '../platform/fs/confined-files.js';

/** Remembers which folders were missing before a command made them, so that a failure can take them away again. */
export class NewFolders {
  readonly #tops = new Set<string>();

  expect(folders: () => string[]): void {
    try {
      for (let folder of folders().filter((path) => !existsSync(path))) {
        while (!existsSync(dirname(folder))) folder = dirname(folder);
        this.#tops.add(folder);
      }
    } catch {
      // Making them will meet the same error, and report it.
    }
  }

  /** Whatever somebody has put in them meanwhile stays. */
  removeEmpty(): void {
    this.#tops.forEach(removeIfEmpty);
  }
}

function removeIfEmpty(folder: string): void {
  try {
    if (!statOf(folder)?.isDirectory()) return;
    for (const name of entriesOf(folder) ?? []) removeIfEmpty(join(folder, name));
    rmdirSync(folder);
  } catch {
    // It is not empty.
  }
}
