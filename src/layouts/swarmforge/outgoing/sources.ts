// Where outgoing handoffs wait: in spools, in outboxes that no daemon drains, and in failed/ after a daemon gave up.
import { join } from 'node:path';
import type { Problem } from '../../../core/monitoring/team-status.js';
import { compareText } from '../../../core/text/text.js';
import { namesIn, statOf } from '../../../platform/fs/confined-files.js';
import { possibleOriginalOf } from '../../kit/leftovers.js';
import { problemsOfStrayFiles } from '../../kit/outgoing/stray-files.js';
import { isHandoffName, withUsualEnding } from '../handoff/format.js';
import { handoffsOf, SPOOLS, type Swarm } from '../swarm.js';

export interface HandoffSource {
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

export function outboxesOf(swarm: Swarm, agents: string[]): string[][] {
  const worktrees = [[], ...agents.map((agent) => swarm.worktreeOf(agent))];
  return [...new Map(worktrees.map((worktree) => [join('.', ...worktree), worktree])).values()];
}

export const spoolFolderOf = (swarm: Swarm, name: string): string =>
  swarm.path(...handoffsOf([...SPOOLS, name], 'inbox', 'new'));

/** The helper adds nothing after the recipients in a file's name, so a name with more in it is a synchronizer's copy. */
const isCopy = (name: string): boolean =>
  /^\d\d_\d{8}T\w+_from_.+\.handoff$/.test(possibleOriginalOf(name)?.name ?? '');
const isSendable = (name: string): boolean => isHandoffName(withUsualEnding(name)) && !isCopy(name);

export function problemsOfOutbox(swarm: Swarm, worktree: string[]): Problem[] {
  // The daemon takes only the ending in small letters.
  const isTaken = swarm.daemon.isRunning ? isHandoffName : isSendable;
  return problemsOfStrayFiles(swarm.path(...handoffsOf(worktree, 'outbox')), {
    belongs: (name) => name === 'tmp' || name.endsWith('.handoff.error') || isTaken(name),
    sends: 'files named *.handoff',
    isCopy,
  });
}

type Found = Omit<HandoffSource, 'writtenAtMs'>;

function inSpool(folder: string, spool: string): Found[] {
  return namesIn(folder)
    .filter((name) => isHandoffName(name) && !isCopy(name))
    .map((name) => ({ from: 'spool', name, path: join(folder, name), spool }));
}

function inOutbox(swarm: Swarm, worktree: string[], sinceMs: number): Found[] {
  const outbox = swarm.path(...handoffsOf(worktree, 'outbox'));
  return namesIn(outbox).flatMap((entry): Found | [] => {
    const name = entry.replace(/\.error$/, '');
    const path = join(outbox, entry);
    if (!isSendable(name)) return [];
    if (name === entry) return { from: 'outbox', name, path, worktree };
    if ((statOf(path)?.mtimeMs ?? 0) < sinceMs) return [];
    const failed = swarm.path(...handoffsOf(worktree, 'failed', name));
    return { from: 'failure', name, path: failed, worktree, errorPath: path };
  });
}

/** Oldest first. Failures from before `sinceMs` are not retried. */
export function listSources(
  swarm: Swarm,
  { worktrees, sinceMs }: { worktrees: string[][]; sinceMs: number },
  onUnreadable: (folder: string, error: unknown) => void,
): HandoffSource[] {
  function listed(folder: string, list: () => Found[]): HandoffSource[] {
    try {
      return list().flatMap((source) => {
        const stats = statOf(source.path);
        return stats ? { ...source, writtenAtMs: stats.mtimeMs } : [];
      });
    } catch (error) {
      onUnreadable(folder, error);
      return [];
    }
  }
  const spooled = namesIn(swarm.path(...SPOOLS)).flatMap((spool) => {
    const folder = spoolFolderOf(swarm, spool);
    return listed(folder, () => inSpool(folder, spool));
  });
  const own = worktrees.flatMap((worktree) =>
    listed(swarm.path(...handoffsOf(worktree, 'outbox')), () => inOutbox(swarm, worktree, sinceMs)),
  );
  const { daemon } = swarm;
  const forDaemon = own.filter(({ from, name }) => from === 'outbox' && isHandoffName(name));
  daemon.noteWaiting(daemon.isRunning ? forDaemon.map(({ path }) => path) : []);
  return [...spooled, ...(daemon.isRunning ? own.filter(({ from }) => from !== 'outbox') : own)].sort(
    (a, b) => a.writtenAtMs - b.writtenAtMs || compareText(a.name, b.name),
  );
}
