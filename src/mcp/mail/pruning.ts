import { lstat, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { hasCode, messageOf } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { DAY } from '../../core/text/duration.js';

export const KEEP_DAYS = 30;

/** It looks at every depth, since an agent may have unpacked an archive and be working in it. */
async function hasChangedSince(path: string, sinceMs: number): Promise<boolean> {
  const stats = await lstat(path);
  if (stats.mtimeMs >= sinceMs) return true;
  for (const name of stats.isDirectory() ? await readdir(path) : [])
    if (await hasChangedSince(join(path, name), sinceMs)) return true;
  return false;
}

/** Deletes a team's old received files: those of all its agents, since a name may never be used again. Follows no link. */
export async function pruneReceived(teamFolder: string, log: Logger): Promise<void> {
  const sinceMs = Date.now() - KEEP_DAYS * DAY;
  const skip = (error: unknown): never[] => {
    // Nothing has been received yet, or another session has pruned it.
    if (!hasCode(error, 'ENOENT')) log.warn({ cause: messageOf(error) }, 'Cannot delete old received files');
    return [];
  };
  async function prune(path: string): Promise<void> {
    if (!(await hasChangedSince(path, sinceMs))) await rm(path, { recursive: true, force: true });
  }
  for (const agent of await readdir(teamFolder, { withFileTypes: true }).catch(skip)) {
    if (!agent.isDirectory()) continue;
    const folder = join(teamFolder, agent.name);
    for (const name of await readdir(folder).catch(skip)) await prune(join(folder, name)).catch(skip);
  }
}
