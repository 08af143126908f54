// Node has no flock. An empty LevelDB gives the same: the kernel frees its lock however the holder dies.
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ClassicLevel } from 'classic-level';
import { Mutex } from 'async-mutex';
import { hasCode, PostriderError } from '../../core/errors.js';
import { createFolders } from './durable-files.js';
import { pause } from '../async/abort.js';

type Unlock = () => Promise<void>;

/** Only the file LOCK matters. Without CURRENT, LevelDB makes the rest afresh, so no damage to it lasts. */
function tryLock(folder: string): Promise<Unlock | undefined> {
  return openEmpty(folder).catch((error: unknown) => {
    if (!hasCode(error, 'LEVEL_CORRUPTION', 'LEVEL_IO_ERROR')) throw error;
    rmSync(join(folder, 'CURRENT'), { force: true });
    return openEmpty(folder);
  });
}

async function openEmpty(folder: string): Promise<Unlock | undefined> {
  const database = new ClassicLevel(folder);
  try {
    await database.open();
    return () => database.close();
  } catch (error) {
    const cause = error instanceof Error ? (error.cause ?? error) : error;
    if (hasCode(cause, 'LEVEL_LOCKED')) return undefined;
    throw cause;
  }
}

/** Waits a little even for a lock that is held for good, because `isLocked` holds it for a moment. */
export async function holdLock(folder: string, messageIfHeld: string, timeoutMs = 500): Promise<Unlock> {
  await createFolders(folder, 0o700);
  for (let waitedMs = 0; waitedMs <= timeoutMs; waitedMs += 20) {
    const unlock = await tryLock(folder);
    if (unlock) return unlock;
    await pause(20);
  }
  throw new PostriderError('wrong_state', messageIfHeld);
}

// Locks belong to a process, and a second try from within it would undo the first.
const mutex = new Mutex();

export function whileLocked<T>(folder: string, work: () => Promise<T>): Promise<T> {
  return mutex.runExclusive(async () => {
    const messageIfHeld = `Another Postrider process has held ${folder} for too long`;
    const unlock = await holdLock(folder, messageIfHeld, 10_000);
    return work().finally(unlock);
  });
}

export async function isLocked(folder: string): Promise<boolean> {
  if (!existsSync(folder)) return false;
  const unlock = await tryLock(folder);
  await unlock?.();
  return !unlock;
}
