import { execFile } from 'node:child_process';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { namesIn, statOf } from './confined-files.js';

/** Also one in which some program has made folders read-only, as Go does. */
export async function removeFolder(path: string): Promise<void> {
  const remove = (): Promise<void> => rm(path, { recursive: true, force: true });
  await remove().catch(() => promisify(execFile)('chmod', ['-R', 'u+rwX', path]).then(remove));
}

/** Removes those of a folder's entries that have not changed for that long. */
export async function removeUnchangedFor(folder: string, ms: number): Promise<void> {
  for (const path of namesIn(folder).map((name) => join(folder, name)))
    if (Date.now() - (statOf(path)?.mtimeMs ?? Infinity) > ms) await removeFolder(path);
}

/** The folder is private, and is removed afterwards. */
export async function withScratchFolder<T>(use: (folder: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'postrider-'));
  try {
    return await use(folder);
  } finally {
    await removeFolder(folder);
  }
}
