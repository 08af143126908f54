import { setMaxListeners } from 'node:events';
import { constants } from 'node:os';

/** Aborted by SIGINT, SIGTERM or SIGHUP, or when a parent that started us with IPC is gone. A second signal exits. */
export function untilStopped(): AbortSignal {
  return stopsInStages(1)[0] as AbortSignal;
}

/** Each signal aborts the next stage, and one more exits. */
export function stopsInStages(count: number): AbortSignal[] {
  const stages = Array.from({ length: count }, () => new AbortController());
  setMaxListeners(0, ...stages.map(({ signal }) => signal));
  const stopAll = (): void => {
    for (const stage of stages) stage.abort();
  };
  let signals = 0;
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      if (signals === count) process.exit(128 + constants.signals[name]);
      stages[signals++]?.abort();
    });
  }
  process.on('disconnect', stopAll);
  if (process.send && !process.connected) stopAll();
  process.channel?.unref();
  return stages.map(({ signal }) => signal);
}
