// Node has no flock. An empty LevelDB gives the same: the kernel frees its lock however the holder dies.
import { existsSync } from 'node:fs';
import { ClassicLevel } from 'classic-level';
import { hasCode, PostriderError } from '../core/errors.js';
import { createFolders } from './durable-files.js';
import { pause } from './waiting.js';

type Unlock = () => Promise<void>;

async function tryLock(folder: string): Promise<Unlock | undefined> {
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

export async function holdLock(folder: string, refusal: string): Promise<Unlock> {
  await createFolders(folder, 0o700);
  // A few tries, because `isLocked` holds the lock for a moment.
  for (let tries = 0; tries < 10; tries++) {
    const unlock = await tryLock(folder);
    if (unlock) return unlock;
    await pause(50);
  }
  throw new PostriderError('wrong_state', refusal);
}

export async function isLocked(folder: string): Promise<boolean> {
  if (!existsSync(folder)) return false;
  const unlock = await tryLock(folder);
  await unlock?.();
  return !unlock;
}
