import { randomUUID } from 'node:crypto';
import {
  closeSync,
  fstatSync,
  fsyncSync,
  futimesSync,
  openSync,
  renameSync,
  rmSync,
  type Stats,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { isSameVersion, namesIn, statOf } from '../../../platform/fs/confined-files.js';
import { syncPath } from '../../../platform/fs/durable-files.js';
import { pause } from '../../../platform/async/abort.js';
import { underLock } from './tool-lock.js';

const TRIES_OUTSIDE_THE_LOCK = 3;
const CREATION_POLL_MS = 5;
/** An older temporary file is a crashed writer's. */
const CREATION_MS = 2000;

interface Replacement {
  bytes: string | Uint8Array;
  /** The version that it was made from. Unset if there was no file. */
  over: Stats | undefined;
  /** Under the lock, around the rename. */
  before?: () => void;
  after?: () => void;
}

function write(temporary: string, { bytes, over }: Replacement): void {
  const descriptor = openSync(temporary, 'w', over?.mode ?? 0o600);
  try {
    writeFileSync(descriptor, bytes);
    // The tool caches a file by its time, and would write its stale copy over ours.
    if (over && fstatSync(descriptor).mtimeMs === over.mtimeMs)
      futimesSync(descriptor, new Date(), new Date(over.mtimeMs + 2));
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/**
 * Call after making a mailbox file. With no lock, the tool renames an empty file over one that it has found
 * missing, so what we write is safe only once any such temporary file has gone.
 */
export async function waitForToolCreation(path: string): Promise<void> {
  const isUnderWay = (name: string): boolean =>
    name.startsWith(`${basename(path)}.`) &&
    name.endsWith('.tmp') &&
    Math.abs(Date.now() - (statOf(join(dirname(path), name))?.mtimeMs ?? 0)) < CREATION_MS;
  do await pause(CREATION_POLL_MS);
  while (namesIn(dirname(path)).some(isUnderWay));
}

/**
 * Replaces a file that the tool also writes: prepare, lock, compare, rename. If the tool keeps getting in between,
 * it prepares under the lock. The lock must not span an `await`, so this cannot use `writeDurably`.
 * `make` reads the file, and gives undefined if nothing needs changing.
 */
export async function replaceShared(
  path: string,
  lock: string,
  make: () => Replacement | undefined,
): Promise<void> {
  const temporary = `${path}.${randomUUID()}.tmp`;
  const prepare = (): Replacement | undefined => {
    const replacement = make();
    if (replacement) write(temporary, replacement);
    return replacement;
  };
  const swap = (replacement: Replacement | undefined): boolean => {
    if (!replacement) return true;
    const current = statOf(path);
    if ((current ?? replacement.over) && !isSameVersion(replacement.over, current)) return false;
    replacement.before?.();
    renameSync(temporary, path);
    replacement.after?.();
    return true;
  };
  try {
    for (let tries = 0; ; tries++) {
      const isOutsideLock = tries < TRIES_OUTSIDE_THE_LOCK;
      const prepared = isOutsideLock ? prepare() : undefined;
      // The change may be there from a rename that a crash kept from being synced.
      if (isOutsideLock && !prepared) break;
      if (await underLock(lock, () => swap(prepared ?? prepare()))) break;
    }
  } finally {
    rmSync(temporary, { force: true });
  }
  await syncPath(dirname(path));
}
