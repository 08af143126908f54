import { setMaxListeners } from 'node:events';
import { constants } from 'node:os';

/** Aborted by SIGINT, SIGTERM or SIGHUP, or when a parent that started us with IPC is gone. A second signal exits. */
export function untilStopped(): AbortSignal {
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  let signals = 0;
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      if (++signals > 1) process.exit(128 + constants.signals[name]);
      stopping.abort();
    });
  }
  process.on('disconnect', () => stopping.abort());
  if (process.send && !process.connected) stopping.abort();
  process.channel?.unref();
  return stopping.signal;
}
