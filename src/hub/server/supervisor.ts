import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { backoffMs } from '../../core/duration.js';
import { MIB } from '../../core/limits.js';
import type { Logger } from '../../core/logger.js';
import { replaceDurably } from '../../platform/durable-files.js';
import { aborted, pause, Scope, within } from '../../platform/waiting.js';
import { type ServerFiles, ServerProcess } from './server-process.js';

/** A server that has run this long was not failing to start. */
const STEADY_MS = 5000;

export interface RunningServer {
  reload: () => Promise<void>;
  restart?: () => void;
  stop: () => Promise<void>;
}

/** Starts nats-server, and again whenever it is of no more use. Resolves once it serves. */
export async function superviseServer(files: ServerFiles, log: Logger): Promise<RunningServer> {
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
      await untilWritable(folder, stopping.signal);
      await server.stop();
      await pause(backoffMs(failures, 50, 1000), stopping.signal);
      if (stopping.signal.aborted) return;
      server = new ServerProcess(files, log);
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

/** A server that starts on a full disk may fail to open its streams. */
async function untilWritable(folder: string, signal: AbortSignal): Promise<void> {
  const probe = join(folder, 'write-probe');
  while (!signal.aborted) {
    try {
      await replaceDurably(probe, Buffer.alloc(MIB));
      rmSync(probe);
      return;
    } catch {
      await pause(1000, signal);
    }
  }
}
