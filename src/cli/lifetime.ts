import { setMaxListeners } from 'node:events';

/** Aborted by the first SIGINT, SIGTERM or SIGHUP, or when a parent that started us with IPC is gone. A second kills. */
export function untilStopped(): AbortSignal {
  const stopping = new AbortController();
  setMaxListeners(0, stopping.signal);
  const events = ['SIGINT', 'SIGTERM', 'SIGHUP', 'disconnect'];
  const stop = (): void => {
    for (const event of events) process.off(event, stop);
    stopping.abort();
  };
  for (const event of events) process.on(event, stop);
  if (process.send && !process.connected) stop();
  process.channel?.unref();
  return stopping.signal;
}
