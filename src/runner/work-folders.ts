// Where a runner that takes code keeps its work trees. Each runner has a folder of its own, which it keeps locked.
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { cacheFolder } from '../config/environment.js';
import { messageOf, PostriderError } from '../core/errors.js';
import { namesIn } from '../platform/fs/confined-files.js';
import { holdLock, isLocked, whileLocked } from '../platform/fs/process-lock.js';
import { removeFolder } from '../platform/fs/scratch.js';

const lockOf = (folder: string): string => join(folder, 'lock');

async function claimFolder(
  root: string,
): Promise<{ own: string; unlock: () => Promise<void>; left: string[] }> {
  const left: string[] = [];
  for (const folder of namesIn(root).flatMap((name) => (name.startsWith('runner-') ? join(root, name) : [])))
    if (!(await isLocked(lockOf(folder)).catch(() => true))) left.push(folder);
  const own = mkdtempSync(join(root, 'runner-'));
  return { own, left, unlock: await holdLock(lockOf(own), `${own} is in use`) };
}

/** It first removes what runners that were killed have left. */
export async function withWorkFolder<T>(use: (folder: string) => Promise<T>): Promise<T> {
  const root = join(cacheFolder(), 'work');
  const { own, unlock, left } = await whileLocked(lockOf(root), () => claimFolder(root)).catch(
    (cause: unknown) => {
      const text = `Cannot keep work trees in ${root}: ${messageOf(cause)}. Set XDG_CACHE_HOME to a folder that this user can write`;
      throw new PostriderError('invalid', text, { cause });
    },
  );
  try {
    await Promise.allSettled(left.map(removeFolder));
    return await use(own);
  } finally {
    await unlock();
    await removeFolder(own).catch(() => undefined);
  }
}
