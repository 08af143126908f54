// Workers claim and complete one task at a time, until a queue that was filled beforehand is empty.
import assert from 'node:assert/strict';
import { startBareBoard } from '../peers/bare-board.js';
import { startBullMq } from '../peers/bullmq.js';
import { versionOf } from '../support/programs.js';
import { alternate, untilQuiet } from '../support/rounds.js';
import { TASK } from './handover.js';

const WORKERS = 16;

async function shareOut(count, step) {
  let left = count;
  const work = async (_, worker) => {
    while (left-- > 0) await step(worker);
  };
  await Promise.all(Array.from({ length: WORKERS }, work));
}

/** `boards` has one board for all workers, or one for each. */
export async function drain(boards, count) {
  await shareOut(count, () => boards[0].create(TASK));
  await untilQuiet();
  const [claimed, startedAt] = [new Set(), performance.now()];
  await shareOut(count, async (worker) => {
    const board = boards[worker % boards.length];
    const task = await board.claim();
    claimed.add(task.id);
    await board.complete(task);
  });
  const rate = (1000 * count) / (performance.now() - startedAt);
  assert.equal(claimed.size, count, 'Each task must be claimed once');
  return { rate };
}

export async function measure(world, { rounds, tasks, binary }) {
  const [board, token] = [await startBareBoard(world, binary), await world.team().token('ci')];
  const clients = Array.from({ length: WORKERS }, () => world.client({ token }).tasks);
  const redis = versionOf('redis-server');
  const drainBull = redis && (await startBullMq(world, { data: TASK, concurrency: WORKERS }));
  const sides = {
    bare: () => drain([board], tasks),
    ours: () => drain(clients.slice(0, 1), tasks),
    apart: () => drain(clients, tasks),
    ...(drainBull && { bull: () => drainBull(tasks) }),
  };
  for (const warmUp of Object.values(sides)) await warmUp();
  const { bare, ours, apart, bull } = await alternate(rounds, sides);
  const row = { measure: `Claim and complete, ${WORKERS} workers`, unit: 'tasks/s', ours: ours.rate };
  const besideKv = { ...row, beside: 'bare KV', theirs: bare.rate };
  return [
    { ...besideKv, atLeast: 0.75 },
    bull
      ? { ...row, beside: `BullMQ on Redis ${redis}`, theirs: bull.rate }
      : { measure: 'Beside BullMQ', skipped: 'no redis-server on PATH' },
    { ...besideKv, measure: 'The same, with a connection for each', ours: apart.rate },
  ];
}
