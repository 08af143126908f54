// A file that the client rewrites too. Its lock is a folder, `<file>.lock`. The client reads without taking the lock,
// so only a rename is safe.
import { randomBytes } from 'node:crypto';
import {
  closeSync,
  constants,
  mkdirSync,
  openSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  unlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { hasCode, PostriderError } from '../../../core/errors.js';
import { readRegularFile, statOf } from '../../../platform/fs/confined-files.js';
import { syncAndClose, syncPath, writeDurably } from '../../../platform/fs/durable-files.js';
import { pause } from '../../../platform/async/abort.js';

/** The client takes a lock of this age for stale. */
const STALE_MS = 10_000;
const TIMEOUT_MS = 2000;
const ABANDONED_MS = 2000;
const { O_WRONLY, O_RDONLY, O_TRUNC, O_NOFOLLOW, O_NONBLOCK } = constants;

export const MISSING = 'missing';

const versionIn = (stats: Stats | undefined): string =>
  stats ? `${stats.ino}:${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}` : MISSING;
export const versionOf = (path: string): string => versionIn(statOf(path));

/** The version is from before the reading, so a write that overlaps it is noticed later. A missing file has no `bytes`. */
export function snapshotOf(path: string): { version: string; bytes?: Buffer } {
  let version = MISSING;
  try {
    const bytes = readRegularFile(path, (stats) => (version = versionIn(stats)));
    return { version, bytes };
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return { version: MISSING };
    throw error;
  }
}

/** Whether a file has been left alone for longer than any write or poll takes. */
export const isAbandoned = (path: string, forMs = ABANDONED_MS): boolean =>
  Date.now() - (statOf(path)?.mtimeMs ?? Infinity) > forMs;

function tryLock(lock: string): boolean {
  try {
    mkdirSync(lock);
    return true;
  } catch (error) {
    if (!hasCode(error, 'EEXIST')) throw error;
    if (isAbandoned(lock, STALE_MS)) rmSync(lock, { recursive: true, force: true });
    return false;
  }
}

/**
 * Acts only if the file is still at that version. 2.1.47 drops a send that meets a held lock, so the lock covers
 * two system calls and nothing else.
 */
async function ifUnchanged(
  path: string,
  { version, lock = `${path}.lock` }: Guard,
  act: () => void,
): Promise<boolean> {
  const giveUpAt = performance.now() + TIMEOUT_MS;
  // While it is open, the old file's blocks are not freed under the lock.
  const old = statOf(path)?.isFile() ? tryOpen(path) : undefined;
  try {
    while (versionOf(path) === version) {
      if (tryLock(lock)) {
        try {
          if (versionOf(path) !== version) return false;
          act();
          return true;
        } finally {
          rmdirSync(lock);
        }
      }
      if (performance.now() > giveUpAt) throw new PostriderError('wrong_state', `The client holds ${lock}`);
      await pause(2);
    }
    return false;
  } finally {
    if (old !== undefined) closeSync(old);
  }
}

function tryOpen(path: string): number | undefined {
  try {
    return openSync(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  } catch {
    return undefined;
  }
}

interface Guard {
  version: string;
  /** Default: the file's own. */
  lock?: string;
}

/** Writes and syncs a staged file. Unlike with `writeDurably`, its name is in the journal before the rename. */
export async function fill(staged: string, text: string): Promise<void> {
  const descriptor = openSync(staged, O_WRONLY | O_TRUNC | O_NOFOLLOW | O_NONBLOCK);
  try {
    writeFileSync(descriptor, text);
  } finally {
    await syncAndClose(descriptor);
  }
}

/** Renames a filled file over the shared one. If that has changed, `staged` stays. */
export async function swapIn(
  staged: string,
  path: string,
  guard: Guard,
  onSwapped?: () => void,
): Promise<boolean> {
  const isSwapped = await ifUnchanged(path, guard, () => {
    renameSync(staged, path);
    // Before the unlocking, which can fail.
    onSwapped?.();
  });
  if (!isSwapped) return false;
  await syncPath(dirname(path));
  return true;
}

/** False if the file has changed. */
export function replaceShared(
  path: string,
  text: string,
  guard: Guard,
  onSwapped?: () => void,
): Promise<boolean> {
  return writeDurably(path, text, {
    mode: statOf(path)?.mode,
    temporaryName: `.postrider.${randomBytes(6).toString('hex')}.tmp`,
    commit: (rename) =>
      ifUnchanged(path, guard, () => {
        rename();
        onSwapped?.();
      }),
  });
}

export function removeShared(path: string, guard: Guard): Promise<boolean> {
  return ifUnchanged(path, guard, () => unlinkSync(path));
}
