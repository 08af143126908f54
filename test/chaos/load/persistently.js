import { setTimeout as sleep } from 'node:timers/promises';

/** What the SDK tells its callers to try again. Any other error ends this process, and so fails the run. */
export async function persistently(call) {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!['unreachable', 'exhausted'].includes(error.code)) throw error;
      await sleep(100);
    }
  }
}
