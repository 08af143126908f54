// Work that could not be sent back is kept in the cache for a while, so that somebody can fetch it by hand.
import { cp, mkdir, rename, utimes } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { cacheFolder } from '../config/environment.js';
import { removeUnchangedFor } from '../platform/fs/scratch.js';
import { CACHE_KEEP_MS } from './pack-cache.js';

export const keptPathOf = (folder: string): string => join(cacheFolder(), 'unsent', basename(folder));

/** Afterwards the folder is gone, or can be removed. */
export async function setAside(folder: string): Promise<void> {
  const kept = keptPathOf(folder);
  await mkdir(dirname(kept), { recursive: true, mode: 0o700 });
  await removeUnchangedFor(dirname(kept), CACHE_KEEP_MS);
  await utimes(folder, new Date(), new Date());
  // The cache may be on another disk.
  await rename(folder, kept).catch(() => cp(folder, kept, { recursive: true, verbatimSymlinks: true }));
}
