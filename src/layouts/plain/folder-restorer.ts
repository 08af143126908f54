import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { folderIn } from '../kit/mount-root.js';
import { InboxMarker } from '../kit/incoming/inbox-marker.js';
import { FOLDERS } from './folders.js';

/** A folder that is made again while `rm -r` or `git clean` is at work would make that fail. */
const DELETION_MS = 500;

export async function makeFolders(root: string, agent: string): Promise<void> {
  await new InboxMarker(root, [agent, ...FOLDERS.new]).unreadFolder();
  for (const names of Object.values(FOLDERS)) await folderIn(root, agent, ...names);
}

/** Makes an agent's folders again once they have been deleted. */
export class FolderRestorer {
  readonly #root: string;
  readonly #agent: string;
  #missingSince: number | undefined;

  constructor(root: string, agent: string) {
    this.#root = root;
    this.#agent = agent;
  }

  /** Returns how long to leave the folders alone, while a deletion may be under way. */
  async restore(): Promise<number | undefined> {
    const isThere = (names: readonly string[]): boolean =>
      existsSync(join(this.#root, this.#agent, ...names));
    if ([FOLDERS.outbox, FOLDERS.new, FOLDERS.inProcess, FOLDERS.completed].every(isThere)) {
      this.#missingSince = undefined;
      return undefined;
    }
    this.#missingSince ??= performance.now();
    const leftMs = Math.ceil(this.#missingSince + DELETION_MS - performance.now());
    if (leftMs > 0) return leftMs;
    // The job that needs a folder reports why it cannot be made.
    await makeFolders(this.#root, this.#agent).catch(() => undefined);
    return undefined;
  }
}
