// Agents can put anything in their folders. Nothing here follows a link or blocks on a special file.
import {
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  realpathSync,
  type Stats,
  unlinkSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { hasCode, PostriderError } from '../../core/errors.js';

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

export const isMountPoint = (folder: string): boolean => statOf(folder)?.dev !== statOf(dirname(folder))?.dev;

export function typeOf(stats: Stats): string {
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
