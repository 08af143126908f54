import { type ChildProcess, execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { packageFile } from '../../config/environment.js';

export const MAIN = packageFile('dist/cli/main.js');

/** The demo's own `postrider` processes, each with a home of its own. */
export class Processes {
  readonly #folder: string;
  readonly #signal: AbortSignal;
  readonly #running: { child: ChildProcess; exited: Promise<unknown> }[] = [];

  /** Their temporary files go in `folder`, and so are removed with it. */
  constructor(folder: string, signal: AbortSignal) {
    this.#folder = folder;
    this.#signal = signal;
  }

  /** Runs a command to its end, and returns what it printed. */
  run(home: string, ...args: string[]): Promise<string> {
    return this.runIn(this.#folder, home, ...args);
  }

  async runIn(cwd: string, home: string, ...args: string[]): Promise<string> {
    try {
      const options = { cwd, env: this.#environmentFor(home), signal: this.#signal };
      return (await promisify(execFile)(process.execPath, [MAIN, ...args], options)).stdout.trim();
    } catch (cause) {
      // The error's own message would show the arguments, and those may hold a secret.
      const { stderr = '' } = cause as { stderr?: string };
      throw new Error(`"postrider ${args[0] ?? ''}" failed. ${stderr.trim()}`, { cause });
    }
  }

  /** Starts a server, and returns its ready line. Its IPC channel ends it if the demo is killed. */
  async start(
    home: string,
    ...args: string[]
  ): Promise<{ pid: number | undefined; ready: Record<string, string> }> {
    this.#signal.throwIfAborted();
    const child = fork(MAIN, [...args, '--json'], {
      env: this.#environmentFor(home),
      stdio: ['ignore', 'pipe', 'inherit', 'ipc'],
      detached: true,
    });
    this.#running.push({ child, exited: once(child, 'exit') });
    for await (const line of createInterface({ input: child.stdout as Readable, signal: this.#signal })) {
      return { pid: child.pid, ready: JSON.parse(line) as Record<string, string> };
    }
    throw new Error(`"postrider ${args[0] ?? ''}" stopped before it was ready`);
  }

  /** Starts a runner that has only a token. Resolves once it has exited with code 0. */
  work(home: string, token: string, ...args: string[]): Promise<void> {
    const env = { ...this.#environmentFor(home), POSTRIDER_TOKEN: token, XDG_CACHE_HOME: home };
    const child = fork(MAIN, ['work', ...args], {
      env,
      stdio: ['ignore', 'ignore', 'pipe', 'ipc'],
      detached: true,
    });
    const [exited, stderr] = [once(child, 'exit'), text(child.stderr as Readable)];
    this.#running.push({ child, exited });
    const ended = exited.then(async ([code]) => {
      if (code !== 0) throw new Error(`"postrider work" failed. ${(await stderr).trim()}`);
    });
    // The demo may fail for another reason before it awaits this.
    ended.catch(() => undefined);
    return ended;
  }

  /** Last started, first stopped. */
  async stopAll(): Promise<void> {
    for (const { child, exited } of this.#running.reverse()) {
      child.kill();
      await exited;
    }
  }

  #environmentFor(home: string): NodeJS.ProcessEnv {
    return {
      POSTRIDER_LOG: 'warn',
      ...process.env,
      POSTRIDER_HOME: home,
      POSTRIDER_TOKEN: '',
      POSTRIDER_ADDRESS: '',
      TMPDIR: this.#folder,
    };
  }
}
