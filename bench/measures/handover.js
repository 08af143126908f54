// From the call that adds a task until a runner that was waiting has it.
import { setTimeout as sleep } from 'node:timers/promises';
import { startBareBoard } from '../peers/bare-board.js';
import { alternate, timesOf } from '../support/rounds.js';

export const TASK = { subject: 'bench', description: 'x'.repeat(1024) };
const GAP_MS = 10;

async function handOver(creator, runner) {
  const claiming = runner.claim({ waitMs: 60_000, instance: 'runner' });
  await sleep(GAP_MS);
  const startedAt = performance.now();
  const creating = creator.create(TASK);
  const task = await claiming;
  const ms = performance.now() - startedAt;
  await Promise.all([creating, runner.complete(task)]);
  return ms;
}

export async function measure(world, { rounds, samples, binary }) {
  const [team, board] = [world.team(), await startBareBoard(world, binary)];
  const [lead, runner] = [await team.client('lead'), await team.client('ci')];
  const sides = {
    bare: () => timesOf(samples, () => handOver(board, board), 0),
    ours: () => timesOf(samples, () => handOver(lead.tasks, runner.tasks), 0),
  };
  for (const warmUp of Object.values(sides)) await warmUp();
  const { bare, ours } = await alternate(rounds, sides);
  const measure = 'A new task to a waiting runner, p50';
  return [{ measure, unit: 'ms', ours: ours.p50, beside: 'bare KV', theirs: bare.p50, atMost: 3 }];
}
