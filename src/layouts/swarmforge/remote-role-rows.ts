// The stock helper and daemon know only the roles in roles.tsv. So each name that lives elsewhere gets a row
// whose worktree is a spool folder, and whose tmux session swallows the daemon's wake-ups.
import { join } from 'node:path';
import { Mutex } from 'async-mutex';
import { compareText } from '../../core/text/text.js';
import { isSameVersion, statOf } from '../../platform/fs/confined-files.js';
import { folderIn } from '../kit/mount-root.js';
import { writeDurably } from '../../platform/fs/durable-files.js';
import { tmux } from '../../platform/process/tmux.js';
import { allFinished } from '../../platform/async/promises.js';
import { pause } from '../../platform/async/abort.js';
import { cellsOf, linesOf } from './roles-table.js';
import { handoffsOf, isSpoolRow, SINK_SESSION, SPOOLS, type Swarm, textAt } from './swarm.js';

/** The launcher writes roles.tsv in place, in several writes. */
const QUIET_MS = 100;

/**
 * To newer helpers the order of the rows is the pipeline: the last role ends it, and one marked `back-one` sends
 * copies to the row above. So ours go as late as they can without changing either.
 */
function withRows(own: string[], rows: string[]): string[] {
  const at = own.findLastIndex((line) => cellsOf(line)?.slice(7).includes('back-one') === false);
  return own.toSpliced(Math.max(at, 0), 0, ...rows);
}

async function syncRowsIn(path: string, swarm: Swarm, names: string[]): Promise<void> {
  const seen = statOf(path);
  const lines = linesOf(textAt(path) ?? '').filter((line) => line.trim() !== '');
  const own = lines.filter((line) => !isSpoolRow(line));
  const roles = own.map(cellsOf).filter((cells) => cells !== undefined);
  if (!seen || roles.length === 0) return;
  const taken = new Set(roles.map(([name]) => name));
  // Newer launchers write further columns, and their helpers expect them.
  const further = roles[0]?.slice(7) ?? [];
  const spooled = names.filter((name) => !taken.has(name)).sort(compareText);
  const rows = spooled.map((name) =>
    [name, 'none', swarm.path(...SPOOLS, name), SINK_SESSION, name, 'none', 'task', ...further].join('\t'),
  );
  const wanted = withRows(own, rows).join('\n');
  if (wanted === lines.join('\n')) return;
  for (const name of spooled) await folderIn(swarm.root, ...handoffsOf([...SPOOLS, name], 'inbox', 'new'));
  await pause(Math.min(QUIET_MS, Math.max(0, seen.mtimeMs + QUIET_MS - Date.now())));
  await writeDurably(path, `${wanted}\n`, {
    mode: seen.mode,
    commit(rename) {
      const isUnchanged = isSameVersion(seen, statOf(path));
      if (isUnchanged) rename();
      return isUnchanged;
    },
  });
}

/** Makes every copy of roles.tsv have rows for just these names, in the same order on every host. */
export async function syncRows(swarm: Swarm, names: string[]): Promise<void> {
  const mutex = new Mutex();
  const syncIn = (folder: string): Promise<void> =>
    mutex.runExclusive(() => syncRowsIn(join(folder, 'roles.tsv'), swarm, names));
  // A copy that cannot be written does not stop the others.
  await allFinished(swarm.stateFolders().map(syncIn));
}

/** Starts the tmux session that swallows wake-ups. Calls must not overlap, or each would try to start the session. */
export async function ensureSink(swarm: Swarm): Promise<void> {
  const socket = swarm.socket();
  if (!socket) return;
  await tmux(socket, ['has-session', '-t', `=${SINK_SESSION}`]).catch(() =>
    tmux(socket, ['new-session', '-d', '-s', SINK_SESSION, '-c', '/', 'cat >/dev/null']),
  );
}

export async function removeSink(swarm: Swarm): Promise<void> {
  const socket = swarm.socket();
  if (socket) await tmux(socket, ['kill-session', '-t', `=${SINK_SESSION}`]).catch(() => undefined);
}
