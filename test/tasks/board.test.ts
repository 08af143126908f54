import { expect, test } from 'vitest';
import { ownWorld, sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { startProxy } from '../support/proxy.js';
import { collect, firstOf, numbered, until, untilTask } from '../support/wait.js';

const world = sharedWorld();
const refusal = (code, text = '') => ({ code, message: expect.stringContaining(text) });

async function lead() {
  const team = world.team();
  const token = await team.token('lead');
  const client = world.client({ token });
  const run = (args, options) => world.home('cli').run(args, { ...options, env: { POSTRIDER_TOKEN: token } });
  return { team, client, tasks: client.tasks, run };
}

test('a batch takes the claimable tasks that share the first priority, and its key gets the same ones again', async () => {
  const { tasks } = await lead();
  for (const priority of [20, 10, 10, 10, 20]) await tasks.create({ subject: 's', priority });
  await tasks.update(3, { addBlockers: [5] });
  const batch = await tasks.claimBatch({ idempotencyKey: 'k' });
  expect(batch.map(({ id }) => id)).toEqual([2, 4]);
  expect((await tasks.claimBatch({ idempotencyKey: 'k' })).map(({ lease }) => lease)).toEqual(
    batch.map(({ lease }) => lease),
  );
  await tasks.complete(batch[1]);
  expect((await tasks.claimBatch()).map(({ id }) => id)).toEqual([1, 5]);
});

test('a failed blocker keeps a task blocked and says so, until it is retried or deleted', async () => {
  const { tasks, run } = await lead();
  const lines = [
    { id: 'build', subject: 'Build', maxAttempts: 1 },
    { id: 'test', subject: 'Test', blockedBy: ['build'] },
    { subject: 'Ship', blockedBy: ['test'] },
    { subject: 'Tidy', blockedBy: [1], runAnyway: true },
  ];
  const added = await run(['task', 'add', '--jsonl', '-'], {
    input: lines.map((line) => JSON.stringify(line)).join('\r\n'),
  });
  expect(added.stdout).toBe('1\n2\n3\n4\n');
  const build = await tasks.claim();
  expect([build.id, await tasks.claim(), await tasks.claim({ id: 2 })]).toEqual([1, undefined, undefined]);
  await tasks.fail(build, { reason: 'no compiler' });
  await tasks.complete(await tasks.claim({ id: 4 }));

  const [list, wait] = await Promise.all([run(['task', 'list']), run(['task', 'wait', '--json'])]);
  expect(list.stdout).toMatch(
    /2 +tasks +pending, blocked by 1 \(failed\).*\n3 +tasks +pending, blocked by 2 \(stuck\)/,
  );
  expect([wait.code, JSON.parse(wait.stdout)]).toMatchObject([
    1,
    { failed: [1], stuck: [2, 3], completed: [4] },
  ]);
  expect(await tasks.claim({ waitMs: Infinity, stopWhenEmpty: true })).toBeUndefined();

  expect(await tasks.retry(1)).toMatchObject({
    status: 'pending',
    attempts: 0,
    errors: [{ reason: 'no compiler' }],
  });
  await expect(tasks.retry(1)).rejects.toMatchObject(refusal('wrong_state'));
  await tasks.complete(await tasks.claim());
  await tasks.cancel(2);
  const waiting = tasks.claim({ waitMs: 60_000 });
  await tasks.delete(2);
  expect(await waiting).toMatchObject({ id: 3 });
  await expect(tasks.get(2)).rejects.toMatchObject(refusal('not_found', 'was deleted'));
});

test('a wrong line stops a whole file of tasks, by its number', async () => {
  const { tasks, run } = await lead();
  const { code, stderr } = await run(['task', 'add', '--jsonl', '-'], {
    input: '{"subject":"a"}\n\n{"subject":"b","blockers":[1]}',
  });
  expect([code, stderr]).toEqual([2, expect.stringMatching(/line 3.*blockers/)]);
  expect(await collect(tasks.list())).toEqual([]);
});

test('unknown blockers and cycles are refused, also when two gateways each get half of one', async () => {
  const { team, tasks } = await lead();
  const other = (await team.client('other', { address: (await world.hub.startGateway()).address })).tasks;
  await expect(tasks.create({ subject: 's', blockedBy: [1] })).rejects.toMatchObject(
    refusal('not_found', 'task 1'),
  );
  for (const blockedBy of [[], [1], [2]]) await tasks.create({ subject: 's', blockedBy });
  await expect(other.update(1, { subject: 'changed', addBlockers: [3] })).rejects.toMatchObject(
    refusal('invalid', 'task 1 waits for 3, which waits for 2, which waits for 1'),
  );
  await expect(tasks.update(1, { addBlockers: [1] })).rejects.toMatchObject(refusal('invalid', 'cycle'));
  expect(await tasks.get(1)).toMatchObject({ subject: 's', blockedBy: [] });

  for (let round = 0; round < 15; round++) {
    const [a, b] = [(await tasks.create({ subject: 'a' })).id, (await tasks.create({ subject: 'b' })).id];
    const results = await Promise.allSettled([
      tasks.update(a, { addBlockers: [b] }),
      other.update(b, { addBlockers: [a] }),
    ]);
    const isBlocked = [await tasks.get(a), await tasks.get(b)].map(({ blockedBy }) => blockedBy.length > 0);
    expect(isBlocked).toEqual(results.map(({ status }) => status === 'fulfilled'));
    expect(isBlocked).toContain(false);
  }
});

test('an update changes only what it names, and a list goes by owner and page', async () => {
  const { client, tasks, run } = await lead();
  await client.queues.add('gpu');
  for (const subject of numbered(3))
    await tasks.create({ subject, description: 'd', dataJson: '{"n":12345678901234567890}' });
  const { stdout } = await run(['task', 'update', '2', '--priority', '0', '--queue', 'gpu', '--json']);
  expect(stdout).toContain('"data":{"n":12345678901234567890}');
  expect(await tasks.claim({ queue: 'gpu', instance: 'x' })).toMatchObject({
    id: 2,
    subject: 'm1',
    description: 'd',
    priority: 0,
    owner: 'lead/x',
  });
  expect(await tasks.update(3, { dataJson: '', description: '' })).not.toHaveProperty('data');
  const idsOf = async (filter) => (await collect(tasks.list(filter))).map(({ id }) => id);
  expect([
    await idsOf({ owner: 'lead' }),
    await idsOf({ owner: 'lea' }),
    await idsOf({ afterId: 1 }),
  ]).toEqual([[2], [], [2, 3]]);
});

test('a cancellation reaches the holder, by its kept lease and by mail', async () => {
  const { team, tasks } = await lead();
  const holder = await team.client('dev');
  await tasks.create({ subject: 'Refactor' });
  const held = await holder.tasks.claim({ ttlMs: 3_600_000 });
  const lost = holder.tasks.keep(held, { ttlMs: 3_600_000, signal: new AbortController().signal });
  await tasks.cancel(1);
  await until('the lease to be lost', () => lost.aborted);
  expect(lost.reason).toMatchObject(refusal('lease_lost', 'it is cancelled'));
  expect(await firstOf(holder.receive())).toMatchObject({
    kind: 'notice',
    body: expect.stringContaining('Task 1 (Refactor) was cancelled'),
  });
  await expect(holder.tasks.complete(held)).rejects.toMatchObject(refusal('lease_lost'));
});

test('a watch gives each event once and in order, also those of the time in which it was cut off', async () => {
  const { team, tasks } = await lead();
  await tasks.create({ subject: 'before the watch' });
  const proxy = await startProxy(world, world.hub.addresses.grpc);
  const watcher = await team.client('watcher', { address: proxy.address });
  const events = [];
  await new Promise((onStarted) => {
    (async () => {
      for await (const { type, task } of watcher.tasks.watch({ onStarted }))
        events.push(`${task.id} ${type}`);
    })().catch(() => undefined);
  });
  await tasks.release(await tasks.claim());
  await until('two events', () => events.length === 2);
  proxy.stall();
  const claimed = await tasks.claim();
  await tasks.renew(claimed);
  await tasks.complete(claimed);
  await tasks.delete((await tasks.create({ subject: 'brief' })).id);
  proxy.cut();
  await until('the deletion', () => events.includes('2 task.deleted'));
  expect(events).toEqual([
    '1 task.claimed',
    '1 task.released',
    '1 task.claimed',
    '1 task.completed',
    '2 task.created',
    '2 task.deleted',
  ]);
});

test('finished tasks are pruned unless they block one, and no id is used again', async () => {
  const own = await ownWorld({ limits: { taskKeep: '1s' } });
  const team = own.team();
  const { tasks } = await team.client('lead', { timeoutMs: 60_000 });
  await tasks.create({ subject: 'blocks', maxAttempts: 1 });
  await tasks.create({ subject: 'blocked', blockedBy: [1] });
  await tasks.fail(await tasks.claim());
  for (const subject of numbered(3))
    await tasks.complete(await tasks.claim({ id: (await tasks.create({ subject })).id }));
  await until('the pruning', async () => (await collect(tasks.list())).length === 2, { everyMs: 50 });
  expect(await collect(tasks.list())).toMatchObject([{ status: 'failed' }, { deadBlockers: [1] }]);

  // An hour later, as the next gateway to start will see it.
  const { nats, manager, state } = await storeOf(own, team);
  for (const subject of [3, 4, 5].map((id) => `$KV.board.task.${id}`)) {
    const entry = (await manager.streams.getMessage('KV_board', { last_by_subj: subject })).json();
    await nats
      .jetstream()
      .publish(subject, JSON.stringify({ ...entry, updatedAt: new Date(0).toISOString() }));
  }
  await until('the traces to be erased', async () => (await state('KV_board')).messages === 3);
  const fresh = await team.client('lead', { address: (await own.hub.startGateway()).address });
  expect(await fresh.tasks.create({ subject: 'next' })).toMatchObject({ id: 6 });
  expect(await fresh.tasks.wait({ ids: [3, 5], waitMs: 0 })).toMatchObject({ removed: [3], completed: [5] });
});

test('files for a queue become one task each, in order, through two gateways, and each ending is mailed back once', async () => {
  const { team, tasks } = await lead();
  const a = await team.host('a', ['alice']);
  await Promise.all([a.startRelay(), world.hub.startGateway()]);
  const alice = a.mailbox('alice');
  const bodies = numbered(20).map((name) => `${name}\nThe details`);
  for (const body of bodies) alice.drop({ to: 'tasks', body, priority: 7, data: { pr: 1 } });
  await untilTask(tasks, 20, { status: 'pending' });
  await tasks.update(2, { maxAttempts: 1 });
  const claimed = await tasks.claimBatch();
  expect(claimed).toMatchObject(
    bodies.map((description, n) => ({
      subject: `m${n}`,
      description,
      priority: 7,
      data: { pr: 1 },
      createdBy: 'alice',
    })),
  );

  await tasks.cancel(1);
  await tasks.fail(claimed[1], { reason: 'no disk' });
  for (const task of claimed.slice(2)) await tasks.complete(task, { result: `done ${task.subject}` });
  const replies = (await alice.receives(20)).sort((x, y) => x.data.task.id - y.data.task.id);
  expect(replies).toMatchObject(
    claimed.map(({ messageId }) => ({ from: 'tasks', kind: 'response', replyTo: messageId })),
  );
  expect(replies.slice(0, 3)).toMatchObject([
    { body: expect.stringContaining('cancelled'), data: { failed: true } },
    { body: expect.stringContaining('no disk'), data: { failed: true } },
    { body: 'done m2', data: { task: { status: 'completed', owner: 'lead' } } },
  ]);
  const { state } = await storeOf(world, team);
  await until('the hub to hold no mail', async () => (await state('MAIL')).messages === 0, { everyMs: 50 });
  expect([alice.inbox().length, (await collect(tasks.list())).length]).toEqual([20, 20]);
});

test('mail to a queue is a task once it is sent, and what cannot be one is refused with the reason', async () => {
  const { team, client, tasks } = await lead();
  const message = { to: 'tasks', body: 'Run it', idempotencyKey: 'k' };
  const { id } = await client.send(message);
  await client.send(message);
  const task = await tasks.claim();
  expect([task.messageId, await tasks.claim()]).toEqual([id, undefined]);
  await tasks.complete(task, { result: 'ran' });
  expect(await client.status(id, { waitFor: 'done' })).toMatchObject({
    deliveries: [{ to: 'tasks', state: 'done' }],
  });
  expect(await firstOf(client.receive())).toMatchObject({ body: 'ran', replyTo: id });

  const large = { to: 'tasks', body: 'x'.repeat(600_000) };
  await expect(client.send(large)).rejects.toMatchObject(refusal('invalid', '512 KiB'));
  const a = await team.host('a', ['alice']);
  await a.startRelay();
  const alice = a.mailbox('alice');
  const names = [
    alice.drop(large),
    alice.drop({ to: 'tasks', kind: 'idle', body: '' }),
    alice.drop({ to: 'tasks', body: 'next' }),
  ];
  expect([await alice.failure(names[0]), await alice.failure(names[1])]).toEqual([
    expect.stringContaining('512 KiB'),
    expect.stringContaining('is for agents'),
  ]);
  expect(await tasks.claim({ waitMs: 60_000 })).toMatchObject({ id: 2, subject: 'next' });
});

test('a result that could not be mailed is mailed later, by another gateway', async () => {
  const { team, client } = await lead();
  const gateway = await world.hub.startGateway();
  const runner = await team.client('ci', { address: gateway.address });
  await client.send({ to: 'tasks', body: 'Run it' });
  const task = await runner.tasks.claim();
  const { manager } = await storeOf(world, team);
  await manager.streams.update('MAIL', { max_msg_size: 1 });
  await runner.tasks.complete(task, { result: 'ran' });
  await gateway.child.logged(/Cannot mail tasks' results/);
  await gateway.child.stop('SIGKILL');
  await manager.streams.update('MAIL', { max_msg_size: -1 });
  expect(await firstOf(client.receive())).toMatchObject({ body: 'ran' });
});
