// The stock helper and daemon know only the roles in roles.tsv. So each name that lives elsewhere gets a row
// whose worktree is a spool folder, and whose tmux session swallows the daemon's wake-ups.
import { join } from 'node:path';
import { compareText } from '../../core/text.js';
import { folderIn, isSameVersion, statOf } from '../../platform/confined-files.js';
import { replaceDurably } from '../../platform/durable-files.js';
import { tmux } from '../../platform/tmux.js';
import { pause } from '../../platform/waiting.js';
import { cellsOf, linesOf } from './roles-table.js';
import { handoffsOf, isSpoolRow, SINK_SESSION, SPOOLS, type Swarm, textAt } from './swarm.js';

/** The launcher writes roles.tsv in place, in several writes. */
const QUIET_MS = 100;

/** Makes every copy of roles.tsv have rows for just these names, in the same order on every host. */
export async function keepRows(swarm: Swarm, names: string[]): Promise<void> {
  for (const folder of swarm.stateFolders()) {
    const path = join(folder, 'roles.tsv');
    const seen = statOf(path);
    const lines = linesOf(textAt(path) ?? '');
    const own = lines.filter((line) => line.trim() !== '' && !isSpoolRow(line));
    const roles = own.map(cellsOf).filter((cells) => cells !== undefined);
    if (!seen || roles.length === 0) continue;
    const taken = new Set(roles.map(([name]) => name));
    // Newer launchers write further columns, and their helpers expect them.
    const further = roles[0]?.slice(7) ?? [];
    const spooled = names.filter((name) => !taken.has(name)).sort(compareText);
    const rows = spooled.map((name) =>
      [name, 'none', swarm.path(...SPOOLS, name), SINK_SESSION, name, 'none', 'task', ...further].join('\t'),
    );
    if (rows.join('\n') === lines.filter(isSpoolRow).join('\n')) continue;
    for (const name of spooled) await folderIn(swarm.root, ...handoffsOf([...SPOOLS, name], 'inbox', 'new'));
    await pause(Math.min(QUIET_MS, Math.max(0, seen.mtimeMs + QUIET_MS - Date.now())));
    await replaceDurably(path, `${[...own, ...rows].join('\n')}\n`, seen.mode, () =>
      isSameVersion(seen, statOf(path)),
    );
  }
}

export async function keepSink(swarm: Swarm): Promise<void> {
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
