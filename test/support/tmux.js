// A real tmux server on a private socket, with stand-in agents in its panes.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { until } from './wait.js';

export const AGENT = fileURLToPath(new URL('pane-agent.js', import.meta.url));

export const hasTmux = spawnSync('tmux', ['-V']).status === 0;
export const NO_TMUX = 'tmux is not installed';

/** `relay.wake`, for tests that would rather not wait. */
export const QUICK_WAKE = {
  stillFor: '10ms',
  gap: '50ms',
  poll: '50ms',
  confirmWithin: '1s',
  reportAfter: '10ms',
};

class Pane {
  #scripts = 0;

  constructor(server, session) {
    this.server = server;
    this.target = `=${session}:`;
    this.folder = mkdtempSync(join(server.folder, 'pane-'));
  }

  /**
   * `status` and `statusAfterSubmit` are a line above the input. `swallowEnters` is a count. `killOnPaste` and
   * `killOnSubmit` are a process id. With `isFrozen` it reads nothing, and with `diesOnEnter` it submits nothing.
   * With `isTicking`, the status keeps changing.
   */
  script(script) {
    writeFileSync(join(this.folder, 'next'), JSON.stringify({ ...script, count: ++this.#scripts }));
    renameSync(join(this.folder, 'next'), join(this.folder, 'script.json'));
  }

  keys(...keys) {
    this.server.run('send-keys', '-t', this.target, ...keys);
  }

  screen() {
    return this.server.run('capture-pane', '-p', '-t', this.target);
  }

  shows(text) {
    return until(`${this.target} to show ${text}`, () => this.screen().includes(text), { everyMs: 25 });
  }

  prompts() {
    const path = join(this.folder, 'prompts.jsonl');
    const lines = existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1) : [];
    return lines.map((line) => JSON.parse(line));
  }

  /** Waits until at least that many prompts have been submitted, and returns all their texts. */
  async receives(count) {
    await until(`${count} prompt(s) in ${this.target}`, () => this.prompts().length >= count);
    return this.prompts().map(({ text }) => text);
  }
}

/** Lives for one test. A process that has `env` finds it as its default server. */
export class TmuxServer {
  constructor() {
    // A socket's path must be short, which macOS's temporary folder is not.
    this.folder = mkdtempSync('/tmp/postrider-tmux-');
    this.socket = join(this.folder, `tmux-${process.getuid()}`, 'default');
    this.env = { TMUX_TMPDIR: this.folder, TMUX: '' };
    mkdirSync(dirname(this.socket), { mode: 0o700 });
    onTestFinished(() => {
      spawnSync('tmux', ['-S', this.socket, 'kill-server']);
      rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
    });
  }

  run(...args) {
    const env = { PATH: process.env.PATH, HOME: this.folder, SHELL: '/bin/sh', ...this.env };
    return execFileSync('tmux', ['-u', '-f', '/dev/null', '-S', this.socket, ...args], {
      encoding: 'utf8',
      env,
    });
  }

  /** The pane of a session that is yet to be started. */
  pane(name) {
    return new Pane(this, name);
  }

  /** A session that runs a command. */
  session(name, ...command) {
    const size = ['-x', '100', '-y', '30'];
    return this.pane(this.run('new-session', '-d', '-P', '-F', '#S', '-s', name, ...size, ...command).trim());
  }

  /** A session with a stand-in agent. `shell` is a script that starts it, as `"$@"`. */
  async agent(name, { shell, ...script } = {}) {
    const pane = this.pane(name);
    pane.script(script);
    const wrapper = shell === undefined ? [] : ['sh', '-c', shell, 'sh'];
    // Some versions of tmux change the name.
    pane.target = this.session(name, ...wrapper, process.execPath, AGENT, pane.folder).target;
    await pane.shows('> Try');
    return pane;
  }
}
