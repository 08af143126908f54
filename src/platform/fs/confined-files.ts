// Agents can put anything in their folders. Nothing here follows a link or blocks on a special file.
import {
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  realpathSync,
  type Stats,
  unlinkSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { hasCode, PostriderError } from '../../core/errors.js';
import { syncPath } from './durable-files.js';

export function statOf(path: string): Stats | undefined {
  return lstatSync(path, { throwIfNoEntry: false });
}

/** Tells a file or folder from an earlier one at its path, whose inode it may have been given. */
export function identityOf(path: string): string | undefined {
  const stats = statOf(path);
  return stats && `${stats.ino} ${stats.birthtimeMs}`;
}

export function isSameVersion(a: Stats | undefined, b: Stats | undefined): boolean {
  return a !== undefined && a.ino === b?.ino && a.size === b.size && a.ctimeMs === b.ctimeMs;
}

/** Whether a path exists and is reached through no link. Its folder must be given as a real path. */
export function isRealPath(path: string): boolean {
  try {
    return realpathSync.native(path) === path;
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR', 'ELOOP')) return false;
    throw error;
  }
}

const ownDisks = new Set<string>();

export const isMountPoint = (folder: string): boolean => statOf(folder)?.dev !== statOf(dirname(folder))?.dev;

/** A disk that is detached leaves its mount point behind, which must not pass for an emptied mount. */
export function noteDiskOf({ root, isOwnDisk }: { root: string; isOwnDisk: boolean }): void {
  if (isOwnDisk) ownDisks.add(root);
  else ownDisks.delete(root);
}

export function assertMounted(root: string): void {
  // The root is never made afresh: it may be a disk that is not attached yet.
  if (!isRealPath(root)) throw new PostriderError('wrong_state', `The mounted folder ${root} is missing`);
  if (ownDisks.has(root) && !isMountPoint(root))
    throw new PostriderError(
      'wrong_state',
      `The disk at ${root} is not attached. If it needs none now, run "postrider mount" again`,
    );
}

/** The identity of each folder whose name this process has synced. A tool or a crashed relay may have left one unsynced. */
const durableFolders = new Map<string, string | undefined>();
const MAX_REMEMBERED = 50_000;

/** A folder inside a mount that outlasts a power cut. It is created if need be, and refused if reached through a link. */
export async function folderIn(root: string, ...names: string[]): Promise<string> {
  const folder = join(root, ...names);
  if (isRealPath(folder) && isDurable(folder)) return folder;
  assertMounted(root);
  let path = root;
  for (const name of names) {
    path = join(path, name);
    const stats = statOf(path);
    if (stats && !stats.isDirectory())
      throw new PostriderError('wrong_state', `${path} must be a folder, but is ${typeOf(stats)}`);
    if (isDurable(path)) continue;
    durableFolders.delete(path);
    if (!stats) mkdirSync(path);
    const identity = identityOf(path);
    await syncPath(dirname(path)).catch((error: unknown) => {
      // Another user's folder may be open to passing through, and not to reading.
      if (!stats || !hasCode(error, 'EACCES')) throw error;
    });
    if (durableFolders.size >= MAX_REMEMBERED) durableFolders.clear();
    durableFolders.set(path, identity);
  }
  return folder;
}

function isDurable(path: string): boolean {
  const known = durableFolders.get(path);
  return known !== undefined && known === identityOf(path);
}

function typeOf(stats: Stats): string {
  if (stats.isFile()) return 'a regular file';
  if (stats.isSymbolicLink()) return 'a symbolic link';
  if (stats.isDirectory()) return 'a folder';
  return stats.isFIFO() ? 'a named pipe (FIFO)' : 'a socket or a device';
}

/** Reads a regular file once `approve` has seen its size without throwing. */
export function readRegularFile(path: string, approve?: (stats: Stats) => void): Buffer {
  const descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(descriptor);
    assertRegular(stats);
    approve?.(stats);
    return readFileSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

export function assertRegular(stats: Stats): void {
  if (stats.isFile()) return;
  throw new PostriderError('invalid', `It is ${typeOf(stats)}, and only regular files are sent`);
}

/** False if it was not there. Of this and a rename by somebody else, only one succeeds. */
export function removeFile(path: string): boolean {
  try {
    unlinkSync(path);
    return true;
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return false;
    throw error;
  }
}

/** Empty if there is no such folder, or the way to it leads through a link. */
export function namesIn(folder: string): string[] {
  try {
    return isRealPath(folder) ? readdirSync(folder) : [];
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return [];
    throw error;
  }
}
