// Where outgoing handoffs wait: in spools, in outboxes that no daemon drains, and in failed/ after a daemon gave up.
import { join } from 'node:path';
import { compareText } from '../../core/text.js';
import { namesIn, statOf } from '../../platform/confined-files.js';
import { isHandoffName, withUsualEnding } from './handoff-format.js';
import { handoffsOf, SPOOLS, type Swarm } from './swarm.js';

export interface Source {
  from: 'spool' | 'outbox' | 'failure';
  name: string;
  path: string;
  /** The spool's name, which is this copy's one recipient. */
  spool?: string;
  /** The sender's, unless it is in a spool. */
  worktree?: string[];
  /** The daemon's note of its failure. */
  errorPath?: string;
  writtenAtMs: number;
}

export const outboxesOf = (swarm: Swarm, agents: string[]): string[][] => [
  ...new Map(
    [[], ...agents.map((agent) => swarm.worktreeOf(agent))].map((worktree) => [
      join('.', ...worktree),
      worktree,
    ]),
  ).values(),
];

export const spoolFolderOf = (swarm: Swarm, name: string): string =>
  swarm.path(...handoffsOf([...SPOOLS, name], 'inbox', 'new'));

/** Oldest first. Failures from before `sinceMs` are not the relay's to mend. */
export function listSources(swarm: Swarm, worktrees: string[][], sinceMs: number): Source[] {
  const found: Omit<Source, 'writtenAtMs'>[] = [];
  for (const spool of namesIn(swarm.path(...SPOOLS))) {
    const folder = spoolFolderOf(swarm, spool);
    for (const name of namesIn(folder).filter(isHandoffName))
      found.push({ from: 'spool', name, path: join(folder, name), spool });
  }
  const { hasDaemon } = swarm;
  for (const worktree of worktrees) {
    const outbox = swarm.path(...handoffsOf(worktree, 'outbox'));
    for (const entry of namesIn(outbox)) {
      const name = entry.replace(/\.error$/, '');
      const path = join(outbox, entry);
      if (!isHandoffName(withUsualEnding(name))) continue;
      if (name === entry && !hasDaemon) found.push({ from: 'outbox', name, path, worktree });
      if (name === entry || (statOf(path)?.mtimeMs ?? 0) < sinceMs) continue;
      found.push({
        from: 'failure',
        name,
        path: swarm.path(...handoffsOf(worktree, 'failed', name)),
        worktree,
        errorPath: path,
      });
    }
  }
  return found
    .flatMap((source) => {
      const stats = statOf(source.path);
      return stats ? { ...source, writtenAtMs: stats.mtimeMs } : [];
    })
    .sort((a, b) => a.writtenAtMs - b.writtenAtMs || compareText(a.name, b.name));
}
