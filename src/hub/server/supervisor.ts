import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { backoffMs } from '../../core/text/duration.js';
import { messageOf } from '../../core/errors.js';
import { MIB } from '../../core/mail/limits.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { replaceDurably } from '../../platform/fs/durable-files.js';
import { aborted, pause, Scope, within } from '../../platform/async/abort.js';
import { type ServerFiles, ServerProcess } from './server-process.js';

/** A server that has run this long was not failing to start. */
const STEADY_MS = 5000;

export interface RunningServer {
  reload: () => Promise<void>;
  restart?: () => void;
  stop: () => Promise<void>;
}

/**
 * Starts nats-server, and again whenever it is of no more use. Resolves once it serves. It asks for the files at
 * each start, since a package manager may have put another version in the binary's place.
 */
export async function superviseServer(find: () => Promise<ServerFiles>, log: Logger): Promise<RunningServer> {
  const files = await find();
  const folder = dirname(files.configFile);
  let server = new ServerProcess(files, log);
  await server.ready;

  const stopping = new AbortController();
  async function restartOnExit(): Promise<void> {
    let failures = 0;
    for (;;) {
      const startedAt = performance.now();
      await within(new Scope([stopping.signal, server.useless]), aborted);
      failures = performance.now() - startedAt > STEADY_MS ? 1 : failures + 1;
      if (!stopping.signal.aborted)
        log.warn({}, 'nats-server has exited or stopped storing; starting it again');
      await untilWritable(folder, log, stopping.signal);
      await server.stop();
      await pause(backoffMs(failures, 50, 1000), stopping.signal);
      const next = await untilFound(find, log, stopping.signal);
      if (!next) return;
      server = new ServerProcess(next, log);
      // Its own log has said why.
      server.ready.catch(() => undefined);
    }
  }

  const supervising = restartOnExit();
  return {
    reload: () => server.reload(),
    restart: () => void server.stop(),
    async stop() {
      stopping.abort();
      await supervising;
      await server.stop();
    },
  };
}

/** Undefined once the signal is aborted. */
async function untilFound(
  find: () => Promise<ServerFiles>,
  log: Logger,
  signal: AbortSignal,
): Promise<ServerFiles | undefined> {
  for (let failures = 1; !signal.aborted; failures++) {
    const found = await find().catch(messageOf);
    if (signal.aborted as boolean) break;
    if (typeof found !== 'string') return found;
    log.warn({ cause: found }, 'Cannot start nats-server again; will keep trying');
    await pause(backoffMs(failures, 1000, 60_000), signal);
  }
  return undefined;
}

/** A server that starts on a full disk may fail to open its streams. */
async function untilWritable(folder: string, log: Logger, signal: AbortSignal): Promise<void> {
  const probe = join(folder, 'write-probe');
  while (!signal.aborted) {
    try {
      await replaceDurably(probe, Buffer.alloc(MIB));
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
