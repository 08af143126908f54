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

/** Waits until a task has those fields, and returns it. */
export function untilTask(tasks, id, fields) {
  const matches = (task) => Object.entries(fields).every(([key, value]) => task?.[key] === value) && task;
  const get = () =>
    tasks.get(id).catch((error) => (error.code === 'not_found' ? undefined : Promise.reject(error)));
  return until(`task ${id} to be ${JSON.stringify(fields)}`, async () => matches(await get()), {
    everyMs: 20,
  });
}

export function untilAgent(client, name, check) {
  const find = async () => (await client.agents()).find((agent) => agent.name === name && check(agent));
  return until(`${name} to satisfy ${check}`, find, { everyMs: 25 });
}

export async function firstOf(iterable) {
  for await (const item of iterable) return item;
}
