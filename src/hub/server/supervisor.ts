import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { backoffMs } from '../../core/text/duration.js';
import { messageOf } from '../../core/errors.js';
import { MIB } from '../../core/mail/limits.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { writeDurably } from '../../platform/fs/durable-files.js';
import { aborted, pause, Scope, within } from '../../platform/async/abort.js';
import type { Service } from '../../platform/async/service.js';
import { type ServerFiles, ServerProcess } from './server-process.js';

/** A server that has run this long was not failing to start. */
const STEADY_MS = 5000;

export interface RunningServer {
  reload: () => Promise<void>;
  restart?: () => void;
  stop: () => Promise<void>;
}

/**
 * Starts nats-server, and starts it again whenever it exits or stops storing. It asks for the files at each
 * start, since a package manager may have put another version in the binary's place.
 */
export class Supervisor implements Service, RunningServer {
  readonly #find: () => Promise<ServerFiles>;
  readonly #log: Logger;
  readonly #stopping = new AbortController();
  #server: ServerProcess | undefined;
  #supervising: Promise<void> | undefined;

  constructor(find: () => Promise<ServerFiles>, log: Logger) {
    this.#find = find;
    this.#log = log;
  }

  /** Resolves once the server is ready. */
  async start(): Promise<void> {
    const files = await this.#find();
    this.#server = new ServerProcess(files, this.#log);
    await this.#server.start();
    this.#supervising = this.#restartOnFailure(this.#server, dirname(files.configFile));
  }

  async reload(): Promise<void> {
    await this.#server?.reload();
  }

  readonly restart = (): void => void this.#server?.stop();

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#supervising;
    await this.#server?.stop();
  }

  async #restartOnFailure(server: ServerProcess, folder: string): Promise<void> {
    const [log, { signal }] = [this.#log, this.#stopping];
    for (let failures = 0; ;) {
      const startedAt = performance.now();
      await within(new Scope([signal, server.failed]), aborted);
      failures = performance.now() - startedAt > STEADY_MS ? 1 : failures + 1;
      if (!signal.aborted) log.warn({}, 'nats-server has exited or stopped storing; starting it again');
      await untilWritable(folder, log, signal);
      await server.stop();
      await pause(backoffMs(failures, 50, 1000), signal);
      const next = await this.#untilFound();
      if (!next) return;
      server = this.#server = new ServerProcess(next, log);
      // If it fails to start, its own log says why.
      server.start().catch(() => undefined);
    }
  }

  /** Undefined once it is stopping. */
  async #untilFound(): Promise<ServerFiles | undefined> {
    const { signal } = this.#stopping;
    for (let failures = 1; !signal.aborted; failures++) {
      const found = await this.#find().catch(messageOf);
      if (signal.aborted as boolean) break;
      if (typeof found !== 'string') return found;
      this.#log.warn({ cause: found }, 'Cannot start nats-server again; will keep trying');
      await pause(backoffMs(failures, 1000, 60_000), signal);
    }
    return undefined;
  }
}

/** A server that starts on a full disk may fail to open its streams. */
async function untilWritable(folder: string, log: Logger, signal: AbortSignal): Promise<void> {
  const probe = join(folder, 'write-probe');
  while (!signal.aborted) {
    try {
      await writeDurably(probe, Buffer.alloc(MIB));
      rmSync(probe);
      break;
    } catch (error) {
      log.problems.set(probe, {
        code: 'store_stopped',
        subject: 'nats-server',
        text: `A hub's nats-server stores nothing until it can write in ${folder} again: ${messageOf(error)}`,
        fix: 'Free some space on that disk, and the hub starts it again by itself',
      });
      await pause(1000, signal);
    }
  }
  log.problems.delete(probe);
}
