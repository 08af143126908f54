// A spawned agent's process. It is no child of the relay's, so that it outlasts a restart, and files tell how it stands.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import type { SpawnFolder } from '../config/spawn-folder.js';
import { attempt, hasCode } from '../core/errors.js';
import { SECOND } from '../core/text/duration.js';
import { shellWord } from '../core/text/text.js';
import { pause } from '../platform/async/abort.js';
import { writeDurably } from '../platform/fs/durable-files.js';
import { stopGroup } from '../platform/process/process-group.js';
import { commandOf, instanceOf, isAlive } from '../platform/process/processes.js';
import type { Launch } from '../platform/process/start-errors.js';
import { tmux } from '../platform/process/tmux.js';
import { commandToKeepOutput } from './output-follower.js';

const KILL_AFTER_MS = 5 * SECOND;
const PID_WITHIN_MS = 30 * SECOND;
const STEP_MS = 20;

/** Undefined until the whole line is there. */
const numberIn = (path: string): number | undefined => {
  const line = /^(\d+)\n/.exec(attempt(() => readFileSync(path, 'utf8')) ?? '')?.[1];
  return line === undefined ? undefined : Number(line);
};

/** A command runs under a shell that keeps its output and exit code. A client runs in a tmux server of its own. */
export class AgentProcess {
  readonly #folder: SpawnFolder;
  readonly #tmuxServer: string | undefined;
  #found: { pid: number; instance: string } | undefined;

  constructor(folder: SpawnFolder, tmuxServer: string | undefined) {
    this.#folder = folder;
    this.#tmuxServer = tmuxServer;
  }

  async launch({ command, cwd, env }: Required<Launch>, session: string): Promise<void> {
    const script = this.#folder.at('launch');
    writeFileSync(script, this.#scriptFor(command, cwd), { mode: 0o600 });
    if (this.#tmuxServer) {
      const keepsPane = ['set-option', '-g', 'remain-on-exit', 'on', ';'];
      const start = ['new-session', '-d', '-s', session, '-x', '160', '-y', '50', '/bin/sh', script];
      await tmux(undefined, ['-L', this.#tmuxServer, '-f', '/dev/null', ...keepsPane, ...start], '', env);
    } else {
      const child = spawn('/bin/sh', [script], { env, cwd, detached: true, stdio: 'ignore' });
      await once(child, 'spawn');
      child.unref();
    }
    const pid = await this.#untilPid();
    if (pid) await writeDurably(this.#folder.at('instance'), instanceOf(pid)).catch(() => undefined);
  }

  /** Finds the process again. False if it never began, and then it never will. */
  async find(): Promise<boolean> {
    try {
      writeFileSync(this.#folder.at('pid'), '0\n', { flag: 'wx' });
    } catch (error) {
      if (!hasCode(error, 'EEXIST')) throw error;
    }
    const pid = await this.#untilPid();
    if (!pid) return false;
    const instance = instanceOf(pid);
    // After a reboot, the id may be another process's.
    const launched = attempt(() => readFileSync(this.#folder.at('instance'), 'utf8'));
    const isOurs = launched ? launched === instance : await this.#looksLikeOurs(pid);
    this.#found = isOurs ? { pid, instance } : undefined;
    return true;
  }

  isRunning(): boolean {
    return (
      this.#found !== undefined && isAlive(this.#found.pid) && numberIn(this.#folder.at('exit')) === undefined
    );
  }

  /** Ends whatever is left of its process group. */
  async kill(): Promise<void> {
    const { pid, instance } = this.#found ?? {};
    if (pid && (!isAlive(pid) || instanceOf(pid) === instance)) await stopGroup(pid, KILL_AFTER_MS);
  }

  /** As a shell would give it. Undefined if nothing has recorded one. */
  async exitCode(): Promise<number | undefined> {
    if (!this.#tmuxServer) return numberIn(this.#folder.at('exit'));
    for (let waitedMs = 0; waitedMs < SECOND; waitedMs += STEP_MS) {
      const pane = await this.#askPane('#{pane_dead_status}/#{pane_dead_signal}');
      const [status, signal] = pane?.split('/') ?? [];
      if (status || signal) return status ? Number(status) : 128 + (Number(signal) || 0);
      if (pane === undefined) break;
      // tmux sometimes misses the end of a pane's process, until another of its children ends.
      await this.#tmux('run-shell', 'true');
      await pause(STEP_MS);
    }
    return undefined;
  }

  /** A client's last screen. */
  async screen(): Promise<string> {
    const text = (await this.#tmux('capture-pane', '-p', '-J', '-S', '-20', '-t', '%0')) ?? '';
    return text
      .replace(/^Pane is dead.*/m, '')
      .replace(/\s*\n/g, '\n')
      .trim();
  }

  async closeTerminal(): Promise<void> {
    await this.#tmux('kill-server');
  }

  /** Only the first to make the file `pid` goes on. That may be a relay that has found no process. */
  #scriptFor(command: string[], cwd: string): string {
    const at = (part: Parameters<SpawnFolder['at']>[0]): string => shellWord(this.#folder.at(part));
    const words = command.map(shellWord).join(' ');
    const start = ['set -C', `echo $$ >${at('pid')} || exit`, 'set +C', `cd ${shellWord(cwd)} || exit`];
    if (this.#tmuxServer) return [...start, `exec ${words}`, ''].join('\n');
    // Through a pipe, since a command that opens /dev/stdout would empty a file.
    const run = `{ trap : TERM; (exec ${words}) <${at('prompt')} 2>&1; echo $? >${at('exit')}; }`;
    // A full disk costs output, and never ends the command.
    const keep = `{ trap '' TERM; ${commandToKeepOutput(this.#folder.at('output'))} || cat >/dev/null; }`;
    return [...start, 'trap : TERM', `${run} 2>/dev/null | ${keep}`, 'kill -s KILL 0', ''].join('\n');
  }

  /** For a relay that was killed before it had noted the process. */
  async #looksLikeOurs(pid: number): Promise<boolean> {
    if (this.#tmuxServer) return (await this.#askPane('#{pane_pid} #{pane_dead}')) === `${pid} 0`;
    return commandOf(pid).includes(this.#folder.at('launch'));
  }

  async #untilPid(): Promise<number | undefined> {
    for (let waitedMs = 0; waitedMs < PID_WITHIN_MS; waitedMs += STEP_MS) {
      const pid = numberIn(this.#folder.at('pid'));
      if (pid !== undefined) return pid;
      await pause(STEP_MS);
    }
    return undefined;
  }

  async #askPane(format: string): Promise<string | undefined> {
    const lines = await this.#tmux('list-panes', '-a', '-F', `#{pane_id} ${format}`);
    return /^%0 (.*)/m.exec(lines ?? '')?.[1];
  }

  /** Undefined if there is no such server. */
  async #tmux(...args: string[]): Promise<string | undefined> {
    return this.#tmuxServer && tmux(undefined, ['-L', this.#tmuxServer, ...args]).catch(() => undefined);
  }
}
