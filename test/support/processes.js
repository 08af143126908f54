import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { until } from './wait.js';

export const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** The developer's own Postrider, agent sessions and tmux, and certificates, which slow each start. */
const WITHHELD = /^(POSTRIDER_|CLAUDE|TMUX|CODEX_|GEMINI_|OPENCODE|NODE_EXTRA_CA_CERTS$)/;

/** Of what is withheld, only the choice of server reaches a test. */
export function environmentWith(env) {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !WITHHELD.test(name) || name === 'POSTRIDER_NATS_SERVER',
  );
  return { ...Object.fromEntries(inherited), ...env };
}

/** A Node process whose output is kept. `via` is a command that becomes it. */
export class Child {
  stdout = '';
  stderr = '';

  constructor(args, { env, input = '', ipc = false, cwd, via = [] } = {}) {
    const stdio = ['pipe', 'pipe', 'pipe', ...(ipc ? ['ipc'] : [])];
    const [program, ...words] = [...via, process.execPath, ...args];
    this.process = spawn(program, words, { env: environmentWith(env), stdio, cwd });
    this.process.stdout.setEncoding('utf8').on('data', (text) => (this.stdout += text));
    this.process.stderr.setEncoding('utf8').on('data', (text) => (this.stderr += text));
    this.process.stdin.on('error', () => undefined).end(input);
    this.ended = once(this.process, 'close').then(([code, signal]) => {
      this.hasEnded = true;
      return { code, signal, stdout: this.stdout, stderr: this.stderr };
    });
  }

  /** The first line of stdout, as JSON. A hub that forms a cluster may wait out elections and lost requests. */
  async ready() {
    await until('a ready line', () => this.stdout.includes('\n') || this.hasEnded, {
      everyMs: 5,
      timeoutMs: 120_000,
    });
    if (!this.stdout.includes('\n')) throw new Error(`It ended before it was ready:\n${this.stderr}`);
    return JSON.parse(this.stdout.split('\n')[0]);
  }

  logged(pattern) {
    return until(`${pattern} in the log`, () => pattern.test(this.stderr)).catch((error) => {
      throw new Error(`${error.message}:\n${this.stderr}`);
    });
  }

  stop(signal = 'SIGTERM') {
    this.process.kill(signal);
    this.process.kill('SIGCONT');
    return this.ended;
  }
}

/** Runs a command to its end. */
export function postrider(args, options) {
  return new Child([MAIN, ...args], options).ended;
}

/** Starts a command that keeps running. Through its IPC channel, it ends if this process is killed. */
export function startPostrider(args, { node = [], ...options }) {
  return new Child([...node, MAIN, ...args], { ...options, ipc: true });
}

export const preload = (name) => ['--import', new URL(name, import.meta.url).href];

/** A zombie that nobody has reaped does not count. */
export function isRunning(pid) {
  try {
    process.kill(pid, 0);
    return !existsSync('/proc/self') || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
