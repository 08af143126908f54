import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ownWorld, scratchFolder } from '../support/hooks.js';
import { isRunning } from '../support/processes.js';
import { collect, until } from '../support/wait.js';

const COUNT = 200;
/** Logs its start, and holds still while there is a file named for its runner, so that a fault finds it at work. */
const COMMAND = `
  echo "start $POSTRIDER_TASK_ID" >> $DIR/log
  if [ -e $DIR/hold.$PPID ]; then
    echo "$$ $POSTRIDER_TASK_ID $POSTRIDER_TASK_FENCE" > $DIR/tmp.$$; mv $DIR/tmp.$$ $DIR/held.$PPID
    while [ -e $DIR/hold.$PPID ]; do sleep 0.02; done
  fi
  echo "end $POSTRIDER_TASK_ID $POSTRIDER_TASK_FENCE" >> $DIR/log
  printf $POSTRIDER_TASK_FENCE`;

test('200 tasks in a graph are each completed once and in order, through killed and paused runners and a killed gateway', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [{ tasks }, token, DIR] = [await team.client('lead'), await team.token('ci'), scratchFolder()];
  const gateway = await world.hub.startGateway();
  const picks = fc.sample(fc.array(fc.noBias(fc.nat()), { maxLength: 3 }), {
    seed: Number(process.env.KILL_SEED ?? 1),
    numRuns: COUNT,
  });
  const blockersOf = (id) =>
    id > 10 ? [...new Set(picks[id - 1].map((pick) => 1 + (pick % (id - 1))))] : [];
  const ids = Array.from({ length: COUNT }, (_, index) => index + 1);
  // Priorities that run against the graph, so that only the blockers keep the order.
  for (const id of ids)
    await tasks.create({
      subject: `t${id}`,
      blockedBy: blockersOf(id),
      priority: 99 - (id >> 2),
      maxAttempts: 10,
    });
  await tasks.create({ subject: 'keeps the runners from leaving' });
  const keeper = await tasks.claim({ id: COUNT + 1, ttlMs: 600_000 });

  const events = [];
  await new Promise((onStarted) => {
    (async () => {
      for await (const event of tasks.watch({ ids, onStarted })) events.push(event);
    })().catch(() => undefined);
  });
  const eventsOf = (wanted) => events.filter(({ type }) => type === wanted);
  const addresses = [world.hub.addresses.grpc, gateway.address];
  const start = (n) =>
    world.work(token, ['--until-empty', '--ttl', '2s', 'sh', '-c', COMMAND], {
      DIR,
      POSTRIDER_ADDRESS: addresses[n % 2],
    });
  const runners = [0, 1, 2, 3].map(start);
  const file = (name, { process: { pid } }) => join(DIR, `${name}.${pid}`);
  for (const runner of runners) writeFileSync(file('hold', runner), '');
  async function atWork(runner) {
    writeFileSync(file('hold', runner), '');
    await until('a runner to be at work', () => existsSync(file('held', runner)));
    const [pid, id, fence] = readFileSync(file('held', runner), 'utf8').split(' ').map(Number);
    rmSync(file('held', runner));
    return { pid, id, fence };
  }
  const letGo = (runner) => rmSync(file('hold', runner), { force: true });

  const broken = [];
  const holding = await Promise.all(runners.map(atWork));
  for (const [round, [killed, paused]] of [
    [0, 1],
    [3, 2],
  ].entries()) {
    await runners[killed].stop('SIGKILL');
    runners[killed] = start(killed);
    // Its command ends while it is paused, so it wakes with a result under a lease that is over.
    runners[paused].process.kill('SIGSTOP');
    letGo(runners[paused]);
    await until('the command to end', () => !isRunning(holding[paused].pid));
    broken.push(holding[killed], holding[paused]);
    const hasExpired = () =>
      eventsOf('task.attempt_failed').some(({ task }) => task.id === holding[paused].id);
    if (round === 0) {
      await until('some progress', () => eventsOf('task.completed').length >= 10);
      await gateway.child.stop('SIGKILL');
      await world.hub.startGateway({ port: gateway.port });
    }
    await until('the lease to expire', hasExpired);
    runners[paused].process.kill('SIGCONT');
  }
  expect((await tasks.wait({ ids })).completed).toEqual(ids);
  await tasks.complete(keeper);
  expect((await Promise.all(runners.map(({ ended }) => ended))).map(({ code }) => code)).toEqual([
    0, 0, 0, 0,
  ]);

  await until('every event', () => eventsOf('task.completed').length >= COUNT);
  expect(
    eventsOf('task.completed')
      .map(({ task }) => task.id)
      .sort((a, b) => a - b),
  ).toEqual(ids);
  const board = await collect(tasks.list());
  const log = readFileSync(join(DIR, 'log'), 'utf8').split('\n');
  const acceptedEnd = (id) => log.indexOf(`end ${id} ${board[id - 1].fence}`);
  expect(
    ids.filter((id) => board[id - 1].result !== String(board[id - 1].fence) || acceptedEnd(id) < 0),
  ).toEqual([]);
  expect(
    ids.filter((id) => blockersOf(id).some((blocker) => log.indexOf(`start ${id}`) < acceptedEnd(blocker))),
  ).toEqual([]);
  for (const { id, fence } of broken) expect(board[id - 1].fence).toBeGreaterThan(fence);
});
