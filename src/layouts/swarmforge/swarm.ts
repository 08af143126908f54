// What a project's own files say of its swarm: the roles, their worktrees, the daemon and the tmux socket.
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { hasCode } from '../../core/errors.js';
import { isName } from '../../core/team/names.js';
import { isRealPath, readRegularFile } from '../../platform/fs/confined-files.js';
import { decodeText } from '../../platform/fs/decode-text.js';
import { Aliases } from '../kit/aliases.js';
import { isLeftover } from '../kit/leftovers.js';
import { Daemon } from './daemon.js';
import { cellsOf, badLineIn, linesOf } from './roles-table.js';

export const STATE = '.swarmforge';
/** Below the root: a folder for each name that lives elsewhere, which the daemon takes for a worktree. */
export const SPOOLS = [STATE, 'relay'];
export const PRIVATE = [STATE, 'postrider'];
export const CONF = 'swarmforge/swarmforge.conf';
export const SINK_SESSION = 'postrider-sink';

export const roleNames = new Aliases((name) => isName(name) && !name.includes('_'));

export const handoffsOf = (worktree: string[], ...names: string[]): string[] => [
  ...worktree,
  STATE,
  'handoffs',
  ...names,
];
export const isSpoolRow = (line: string): boolean =>
  cellsOf(line)?.[2]?.includes(`/${SPOOLS.join('/')}/`) ?? false;

export const roleInConfLine = (line: string): string | undefined =>
  line.trim().startsWith('#') ? undefined : line.trim().split(/\s+/)[1];

interface Role {
  name: string;
  /** As names below the root. */
  worktree: string[];
  session: string;
  takesBatches: boolean;
}

export function textAt(path: string): string | undefined {
  try {
    return decodeText(readRegularFile(path), path);
  } catch (error) {
    if (hasCode(error, 'ENOENT', 'ENOTDIR')) return undefined;
    throw error;
  }
}

export class Swarm {
  readonly root: string;
  readonly daemon: Daemon;
  #lastRoles: Role[] | undefined;

  constructor(root: string) {
    this.root = root;
    const pidFile = this.path(STATE, 'daemon', 'handoffd.pid');
    this.daemon = new Daemon(root, pidFile, () => Number(textAt(pidFile)));
  }

  path(...names: string[]): string {
    return join(this.root, ...names);
  }

  /** Undefined before the first launch, and while the launcher has emptied the file. */
  roles(): Role[] | undefined {
    const rows = linesOf(textAt(this.path(STATE, 'roles.tsv')) ?? '')
      .filter((line) => !isSpoolRow(line))
      .map(cellsOf)
      .filter((cells) => cells !== undefined);
    if (rows.length === 0) return undefined;
    return (this.#lastRoles = rows.map(([name = '', worktree = '', path = '', session = '', , , mode]) => ({
      name,
      worktree: this.#inside(path) ?? worktreeNamed(worktree),
      session,
      takesBatches: mode?.toLowerCase() === 'batch',
    })));
  }

  /** Why a line of roles.tsv is skipped, if one is. */
  problemInRoles(): string | undefined {
    const path = this.path(STATE, 'roles.tsv');
    const badLine = badLineIn(textAt(path) ?? '');
    return badLine && `${path}: ${badLine}`;
  }

  /** Whether roles.tsv has a row of the relay's for that name. */
  hasSpoolRow(name: string): boolean {
    const lines = linesOf(textAt(this.path(STATE, 'roles.tsv')) ?? '');
    return lines.some((line) => isSpoolRow(line) && cellsOf(line)?.[0] === name);
  }

  role(name: string): Role | undefined {
    return (this.roles() ?? this.#lastRoles)?.find((role) => role.name === name);
  }

  /** For a role that has not been launched, this is where its worktree will be. That need not exist yet. */
  worktreeOf(name: string): string[] {
    const launched = this.role(name)?.worktree;
    if (launched) return launched;
    const planned = this.confLineOf(name)?.text.split(/\s+/)[3];
    const own = worktreeNamed(name);
    return planned ? worktreeNamed(planned) : isRealPath(this.path(...own, STATE)) ? own : [];
  }

  confLineOf(role: string): { number: number; text: string } | undefined {
    const lines = linesOf(textAt(this.path(CONF)) ?? '').map((line) => line.trim());
    const index = lines.findIndex((line) => roleInConfLine(line) === role);
    return index < 0 ? undefined : { number: index + 1, text: lines[index] ?? '' };
  }

  /** The state folders that may hold a copy of roles.tsv. The root's, which the daemon reads, is first. */
  stateFolders(): string[] {
    const linked = isRealPath(this.path('.worktrees'))
      ? readdirSync(this.path('.worktrees'))
          .filter((name) => !isLeftover(name))
          .map(worktreeNamed)
      : [];
    const worktrees = [[], ...(this.roles() ?? []).map(({ worktree }) => worktree), ...linked];
    return [...new Set(worktrees.map((worktree) => this.path(...worktree, STATE)))].filter(isRealPath);
  }

  socket(): string | undefined {
    return textAt(this.path(STATE, 'tmux-socket'))?.trim() || undefined;
  }

  /** The relay writes only inside its mount. */
  #inside(path: string): string[] | undefined {
    const names = existsSync(path)
      ? relative(this.root, realpathSync(path)).split(sep).filter(Boolean)
      : undefined;
    return names?.[0] === '..' ? undefined : names;
  }
}

function worktreeNamed(name: string): string[] {
  return name === 'master' || name === 'none' || /^\.*$|\//.test(name) ? [] : ['.worktrees', name];
}
