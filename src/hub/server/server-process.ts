import { type ChildProcess, spawn } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import type { Readable, Writable } from 'node:stream';
import { PostriderError } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { commandOf } from '../../platform/process/processes.js';
import { pause } from '../../platform/async/abort.js';
import type { Service } from '../../platform/async/service.js';

// The shell becomes the server, and leaves a watchdog on a pipe from us. If we die, the pipe closes and the watchdog
// stops the server. If the server dies, we write a line, so that the watchdog signals no other process that gets its pid.
const WATCHDOG = '(read line <&3 || kill $$) 2>/dev/null & exec "$@" 3<&-';
const GRACE_MS = 5000;
/** After saying one of these, the server stores nothing more until it is started again. */
const STORAGE_FAILED = /critical write error|will be DISABLED|disabling JetStream/i;

/** It says this several times a second while another hub is away. The first attempt's line is enough. */
const REPEATS = /connect to route \(attempt (?!1\))/;
/** It warns of this setting of ours at each start. */
const INTENDED = /TLS Handshake First/;

export interface ServerFiles {
  binary: string;
  configFile: string;
  pidFile: string;
}

/** One run of nats-server, which cannot outlive this process by more than a moment. */
export class ServerProcess implements Service {
  readonly #failure = new AbortController();
  /** Aborted once the server has exited, or has stopped storing. */
  readonly failed: AbortSignal = this.#failure.signal;
  readonly #files: ServerFiles;
  readonly #log: Logger;
  #child: ChildProcess | undefined;
  #ready: Promise<void> | undefined;
  #exited: Promise<void> | undefined;

  constructor(files: ServerFiles, log: Logger) {
    this.#files = files;
    this.#log = log;
  }

  /** Resolves once the server is ready. Rejects with the server's own reason if it exits first. */
  start(): Promise<void> {
    const [{ binary, configFile, pidFile }, log] = [this.#files, this.#log];
    const child = (this.#child = spawn('/bin/sh', ['-c', WATCHDOG, 'sh', binary, '--config', configFile], {
      stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
      // A Ctrl-C at the terminal reaches only the hub, which stops the server last.
      detached: true,
    }));
    const watchdog = (child.stdio[3] as Writable).on('error', () => undefined);
    child.once('exit', () => watchdog.end('\n'));
    child.on('error', () => undefined).once('close', () => this.#failure.abort());
    this.#exited = new Promise((resolve) => child.once('close', () => resolve()));
    this.#ready = new Promise((resolve, reject) => {
      let lastWarning = 'it gave no reason';
      createInterface({ input: child.stdio[2] as Readable }).on('line', (line) => {
        const [, level, text = line] = /\[([A-Z]{3})\] (.*)/.exec(line) ?? [];
        if (text === 'Server is ready') resolve();
        if (STORAGE_FAILED.test(text)) this.#failure.abort();
        if (level === 'INF' || REPEATS.test(text) || INTENDED.test(text))
          log.debug({ from: 'nats-server' }, text);
        else log.warn({ from: 'nats-server' }, (lastWarning = text));
      });
      void this.#exited?.then(() => {
        const advice = lastWarning.includes('address already in use')
          ? `. Try --${/router/i.test(lastWarning) ? 'cluster' : 'nats'}-port`
          : '';
        reject(new PostriderError('wrong_state', `nats-server did not start: ${lastWarning}${advice}`));
      });
    });
    try {
      writeFileSync(pidFile, String(child.pid));
    } catch {
      // On a full disk, the watchdog alone must do.
    }
    return this.#ready;
  }

  /** Makes it read its certificates again. Until it is ready, that signal would end it. */
  async reload(): Promise<void> {
    await this.#ready;
    this.#child?.kill('SIGHUP');
  }

  async stop(): Promise<void> {
    this.#child?.kill('SIGTERM');
    const timer = setTimeout(() => this.#child?.kill('SIGKILL'), GRACE_MS);
    await this.#exited;
    clearTimeout(timer);
  }
}

/** Ends a server that a killed hub left, if the watchdog has not yet. Only a process with our config file counts. */
export async function endOrphan(
  { configFile, pidFile }: Omit<ServerFiles, 'binary'>,
  log: Logger,
): Promise<void> {
  const pid = Number(readIfThere(pidFile));
  if (!(pid > 1)) return;
  for (let waitedMs = 0; commandOf(pid).includes(`--config ${configFile}`); waitedMs += 20) {
    if (waitedMs === 0) log.info({ pid }, 'Stopping the nats-server that the last hub left');
    // Every write is synced, so a hard stop loses nothing.
    if (waitedMs === 0 || waitedMs >= 500) signalIfThere(pid, waitedMs === 0 ? 'SIGTERM' : 'SIGKILL');
    if (waitedMs > GRACE_MS)
      throw new PostriderError('wrong_state', `An old nats-server (pid ${pid}) will not stop`);
    await pause(20);
  }
  rmSync(pidFile, { force: true });
}

function readIfThere(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

function signalIfThere(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has just gone.
  }
}
