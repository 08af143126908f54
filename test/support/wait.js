import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `check` gives something truthy, and returns that. */
export async function until(what, check, { timeoutMs = 30_000, everyMs = 10 } = {}) {
  const giveUpAt = performance.now() + timeoutMs;
  for (;;) {
    const value = await check();
    if (value) return value;
    if (performance.now() > giveUpAt) throw new Error(`Gave up waiting for ${what}`);
    await sleep(everyMs);
  }
}

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

export const numbered = (count, prefix = 'm') =>
  Array.from({ length: count }, (_, index) => `${prefix}${index}`);
