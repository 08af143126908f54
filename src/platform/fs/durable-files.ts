// Small calls are synchronous and only fsync is not: measured, that is the fastest way to commit in groups.
import { randomBytes } from 'node:crypto';
import { closeSync, fsync, fsyncSync, mkdirSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';

const syncDescriptor = promisify(fsync);

export async function syncAndClose(descriptor: number): Promise<void> {
  try {
    await syncDescriptor(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

export async function syncPath(path: string): Promise<void> {
  await syncAndClose(openSync(path, 'r'));
}

/** Holds up the process, so it is only for rare paths that cannot wait. */
export function syncPathNow(path: string): void {
  const descriptor = openSync(path, 'r');
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Replaces a file whole or not at all, even across a power cut. A link at `path` is replaced, not followed. */
export async function replaceDurably(
  path: string,
  data: string | Uint8Array,
  mode?: number,
  isStillDue = (): boolean => true,
): Promise<void> {
  const temporary = join(dirname(path), `.${randomBytes(8).toString('hex')}.tmp`);
  const descriptor = openSync(temporary, 'wx', mode);
  try {
    writeFileSync(descriptor, data);
    await syncDescriptor(descriptor);
    if (isStillDue()) renameSync(temporary, path);
    else rmSync(temporary);
  } catch (error) {
    rmSync(temporary, { force: true });
    throw error;
  } finally {
    closeSync(descriptor);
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
