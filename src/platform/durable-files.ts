// Small calls are synchronous and only fsync is not: measured, that is the fastest way to commit in groups.
import { randomBytes } from 'node:crypto';
import { closeSync, fsync, mkdirSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';

const syncDescriptor = promisify(fsync);

export async function syncPath(path: string): Promise<void> {
  const descriptor = openSync(path, 'r');
  try {
    await syncDescriptor(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Creates a file that must not exist. It is there on return, and its bytes are on disk on resolution. */
export async function createSynced(path: string, data: string | Uint8Array, mode = 0o666): Promise<void> {
  const descriptor = openSync(path, 'wx', mode);
  try {
    writeFileSync(descriptor, data);
    await syncDescriptor(descriptor);
  } catch (error) {
    rmSync(path, { force: true });
    throw error;
  } finally {
    closeSync(descriptor);
  }
}

/** Replaces a file whole or not at all, even across a power cut. A link at `path` is replaced, not followed. */
export async function replaceDurably(path: string, data: string | Uint8Array, mode?: number): Promise<void> {
  const temporary = join(dirname(path), `.${randomBytes(8).toString('hex')}.tmp`);
  await createSynced(temporary, data, mode);
  try {
    renameSync(temporary, path);
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  }
  await syncPath(dirname(path));
}

/** Creates a folder and its missing parents so that they outlast a power cut. */
export async function createFolders(path: string, mode?: number): Promise<void> {
  const first = mkdirSync(path, { recursive: true, mode });
  if (first === undefined) return;
  for (let folder = path; folder.length >= first.length; folder = dirname(folder)) {
    await syncPath(dirname(folder));
  }
}
