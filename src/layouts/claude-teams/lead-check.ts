import { join } from 'node:path';
import type { Problem } from '../../core/monitoring/team-status.js';
import { isoAt } from '../../core/text/duration.js';
import { statOf } from '../../platform/fs/confined-files.js';
import { commandLines, commandOf } from '../../platform/process/processes.js';
import { LEAD } from './files/paths.js';
import { type ClaudeSessionRecord, openWindowsIn } from './files/session-records.js';
import { readConfig } from './files/team-config.js';
import type { MountParts } from './mount-parts.js';
import { textIn } from './outgoing/outgoing-entry.js';
import { ProjectMount } from './project-mount.js';

/** A lead that listens polls every second, even in mid-turn. */
const POLLS_MISSED_MS = 3000;
const UNREAD_AGE_MS = 15_000;
/** A new window's MCP server has joined the team by then. */
const JOINING_MS = 15_000;

const USE_SETUP = 'Run "postrider setup claude" in its project, and start plain "claude" there';

const NOT_READING = {
  text: 'The lead is not reading its mail',
  fix:
    `${USE_SETUP}. Or start it with the flags that "postrider mount" prints. One with a fixed session id listens ` +
    'only while a teammate that it spawned is alive: have it spawn one and leave it idle',
};

/** Finds out whether this mount's lead is outside the team, or does not hear its mail. */
export class LeadCheck {
  readonly #parts: MountParts;
  readonly #project: ProjectMount | undefined;
  #oldestUnread: { identity: string; seenAt: number; problem?: Problem } | undefined;

  constructor(parts: MountParts) {
    this.#parts = parts;
    this.#project = parts.paths.projectLead === undefined ? undefined : new ProjectMount(parts.paths);
  }

  scan(): void {
    // A project's lead leaves mail unread while it works, and its MCP server reports what is wrong.
    if (this.#holdsLead() && !this.#project?.runningLead()) this.#checkUnread();
    else this.#oldestUnread = undefined;
  }

  problems(): Problem[] {
    if (!this.#holdsLead() || this.#project?.runningLead()) return [];
    const outside = this.#project ? this.#outsideProject(this.#project) : this.#outsideTeam();
    const notReading = this.#parts.paths.isAlive ? this.#oldestUnread?.problem : undefined;
    return [outside ?? [], notReading ?? []].flat();
  }

  #holdsLead(): boolean {
    const { context, paths } = this.#parts;
    return context.members().some(({ name, is }) => is === 'local' && name === paths.lead);
  }

  #outside({ pid, cwd }: ClaudeSessionRecord, fix: string): Problem {
    const { context, paths } = this.#parts;
    const text = `${paths.lead} is not running, and the Claude Code in ${cwd} (process ${pid}) is outside team ${context.team}`;
    return { code: 'lead_outside_team', subject: paths.lead, text, fix };
  }

  #outsideProject(mount: ProjectMount): Problem | undefined {
    const project = mount.project.read();
    const window = openWindowsIn(project?.configFolder ?? mount.paths.root).find(
      ({ cwd, startedAt }) => cwd === project?.folder && Date.now() - startedAt > JOINING_MS,
    );
    const fix =
      'Start "claude" there again: a window that was opened before the set-up, or beside another, does not lead. ' +
      'If that does not help, see in its /mcp why the server "postrider" does not run';
    return window && this.#outside(window, fix);
  }

  #outsideTeam(): Problem | undefined {
    const { root, team, config, isAlive } = this.#parts.paths;
    const windows = openWindowsIn(root);
    if (windows.length === 0) return undefined;
    const leadPid = isAlive ? readConfig(config)?.leadProcess?.pid : undefined;
    if (windows.some(({ pid }) => pid === leadPid)) return undefined;
    // Only Linux shows who was started by flags.
    const running = commandLines();
    if (running.length === 0 || running.some((args) => args.includes(`${LEAD}@${team}`))) return undefined;
    const window = windows.find(
      ({ pid, sessionId }) =>
        !statOf(join(root, 'teams', `session-${sessionId.slice(0, 8)}`))?.isSymbolicLink() &&
        !commandOf(pid).includes(' --agent-id '),
    );
    const fix = `If that is meant to be the lead: ${USE_SETUP}. If not, start the lead as "postrider mount" prints`;
    return window && this.#outside(window, fix);
  }

  #checkUnread(): void {
    const { paths, context, deliveryReaderOf } = this.#parts;
    const { unread } = deliveryReaderOf(LEAD).current();
    if (!unread) return;
    const [oldest] = unread;
    if (oldest?.identity !== this.#oldestUnread?.identity)
      this.#oldestUnread = oldest && { identity: oldest.identity, seenAt: performance.now() };
    const watched = this.#oldestUnread;
    if (!watched || watched.problem || performance.now() - watched.seenAt < POLLS_MISSED_MS) return;
    const ageMs = Math.max(
      performance.now() - watched.seenAt,
      Date.now() - Date.parse(textIn(oldest?.fields.timestamp)) || 0,
    );
    if (ageMs < UNREAD_AGE_MS) return;
    const folder = this.#project?.project.read()?.folder;
    const { text, fix } = folder
      ? { text: `Mail waits for ${paths.lead}, which is not running`, fix: `Start "claude" in ${folder}` }
      : NOT_READING;
    watched.problem = {
      code: 'not_reading',
      subject: paths.lead,
      text,
      fix,
      since: isoAt(Date.now() - ageMs),
    };
    context.log.warn({ inbox: paths.deliveriesOf(LEAD), unread: unread.length }, `${text}. ${fix}`);
  }
}
