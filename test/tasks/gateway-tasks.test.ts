import { status } from '@grpc/grpc-js';
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { startProxy } from '../support/proxy.js';
import { rawClient } from '../support/raw-grpc.js';
import { collect, numbered, until } from '../support/wait.js';

const world = sharedWorld();

async function claimantsOnTwoGateways(team, count) {
  const addresses = [world.hub.addresses.grpc, (await world.hub.startGateway()).address];
  const clients = [];
  for (const [index, name] of numbered(count, 'runner').entries()) {
    clients.push(await team.client(name, { address: addresses[index % 2] }));
  }
  return clients;
}

test('20 claimants through two gateways on one task get one lease, task after task', async () => {
  const clients = await claimantsOnTwoGateways(world.team(), 20);
  for (let round = 0; round < 20; round++) {
    const { id } = await clients[round].tasks.create({ subject: 'contested' });
    const claims = (await Promise.all(clients.map(({ tasks }) => tasks.claim()))).filter(Boolean);
    expect(claims).toMatchObject([{ id, fence: 1, status: 'in_progress' }]);
    expect(await clients[0].tasks.get(id)).toMatchObject({ owner: claims[0].owner, attempts: 1 });
  }
});

test('20 waiting claimants and 20 racing creators on two gateways: each task has its own id and its own claimant', async () => {
  const clients = await claimantsOnTwoGateways(world.team(), 20);
  const claiming = Promise.all(clients.map(({ tasks }) => tasks.claim({ waitMs: 60_000 })));
  await Promise.all(clients.map(({ tasks }, index) => tasks.create({ subject: `t${index}` })));
  expect((await claiming).map(({ id }) => id).sort((a, b) => a - b)).toEqual(
    clients.map((_, index) => index + 1),
  );
});

test('one idempotency key is one task, in a race through two gateways', async () => {
  const team = world.team();
  const twins = [
    await team.client('ci'),
    await team.client('ci', { address: (await world.hub.startGateway()).address }),
  ];
  for (const id of [1, 2, 3, 4, 5]) {
    const task = { subject: 'once', idempotencyKey: `key${id}` };
    const created = await Promise.all([...twins, ...twins].map(({ tasks }) => tasks.create(task)));
    expect(created.map((answer) => answer.id)).toEqual([id, id, id, id]);
  }
  await expect(twins[0].tasks.create({ subject: 'other', idempotencyKey: 'key1' })).rejects.toMatchObject({
    code: 'already_exists',
  });
});

test('an expired lease is claimed again with a higher fence, and its old holder is refused', async () => {
  const [slow, other] = await claimantsOnTwoGateways(world.team(), 2);
  await slow.tasks.create({ subject: 'build' });
  const stale = await slow.tasks.claim({ ttlMs: 200 });
  const current = await other.tasks.claim({ waitMs: 60_000 });
  expect(current).toMatchObject({
    id: stale.id,
    fence: 2,
    attempts: 2,
    errors: [{ owner: 'runner0', reason: expect.stringContaining('expired') }],
  });
  for (const action of ['renew', 'complete', 'fail', 'release']) {
    await expect(slow.tasks[action](stale)).rejects.toMatchObject({ code: 'lease_lost' });
  }
  await other.tasks.complete(current, { result: 'built' });
  await expect(slow.tasks.complete(stale, { result: 'built' })).rejects.toMatchObject({ code: 'lease_lost' });
  expect(await slow.tasks.get(stale.id)).toMatchObject({
    status: 'completed',
    owner: 'runner1',
    result: 'built',
  });
});

test('a renewed lease outlives one that was taken later and left alone', async () => {
  const { tasks } = await world.team().client('ci');
  for (const subject of ['renewed', 'left alone']) await tasks.create({ subject });
  const [renewed, left] = [await tasks.claim({ ttlMs: 2000 }), await tasks.claim({ ttlMs: 3000 })];
  await until(
    'the other to expire',
    async () => (await tasks.renew(renewed)) && (await tasks.get(left.id)).status === 'pending',
    { everyMs: 100 },
  );
  expect(await tasks.complete(renewed)).toMatchObject({ status: 'completed', attempts: 1, errors: [] });
});

test('claims go by queue, priority and id; a release costs nothing, and the last failure is final', async () => {
  const client = await world.team().client('ci');
  const { tasks, queues } = client;
  await expect(tasks.create({ subject: 's', queue: 'gpu' })).rejects.toMatchObject({ code: 'not_found' });
  await queues.add('gpu');
  await tasks.create({ subject: 'other queue', queue: 'gpu', priority: 0, maxAttempts: 2 });
  for (const priority of [50, 10, 10]) await tasks.create({ subject: 's', priority });
  const claimed = [await tasks.claim(), await tasks.claim(), await tasks.claim(), await tasks.claim()];
  expect(claimed.map((task) => task?.id)).toEqual([3, 4, 2, undefined]);
  expect(await tasks.release(claimed[2])).toMatchObject({ status: 'pending', attempts: 0 });
  expect(await tasks.claim({ id: 2 })).toMatchObject({ fence: 2, attempts: 1 });
  expect(await queues.list()).toEqual([
    { name: 'gpu', pending: 1, inProgress: 0 },
    { name: 'tasks', pending: 0, inProgress: 3 },
  ]);

  await expect(queues.remove('gpu')).rejects.toMatchObject({ code: 'wrong_state' });
  const failOnce = async (reason) =>
    tasks.fail(await tasks.claim({ queue: 'gpu', waitMs: 60_000 }), { reason });
  expect(await failOnce('no driver')).toMatchObject({ status: 'pending' });
  expect(await failOnce('still none')).toMatchObject({
    status: 'failed',
    errors: [{ reason: 'no driver' }, { reason: 'still none' }],
  });
  await queues.remove('gpu');
  expect(JSON.stringify(await collect(tasks.list()))).not.toContain(claimed[0].lease);
});

test('a list is paged and filtered', async () => {
  const { tasks } = await world.team().client('ci', { timeoutMs: 60_000 });
  await Promise.all(numbered(205).map((subject) => tasks.create({ subject })));
  await tasks.claim({ id: 101 });
  expect((await collect(tasks.list())).map(({ id }) => id)).toEqual(
    numbered(205).map((_, index) => index + 1),
  );
  expect(await collect(tasks.list({ status: 'in_progress' }))).toMatchObject([{ id: 101 }]);
});

test('a waiting claim asks the store nothing while it waits', async () => {
  const team = world.team();
  const { tasks } = await team.client('ci');
  const { nats } = await storeOf(world, team);
  // The gateway opens the board at its first use.
  expect(await tasks.claim()).toBeUndefined();
  const reads = nats.subscribe('$JS.API.STREAM.MSG.GET.KV_board');
  await nats.flush();
  expect(await tasks.claim({ waitMs: 1500 })).toBeUndefined();
  await nats.flush();
  expect(reads.getReceived()).toBe(1);
});

test('a waiting claim that is cancelled or passes its deadline takes no task', async () => {
  const team = world.team();
  const { tasks } = await team.client('lead');
  const raw = rawClient(world, 'TaskService', await team.token('ci'));
  const wait = { seconds: 60 };
  let call;
  const cancelled = new Promise((resolve) => (call = raw.start('ClaimTask', { wait }, resolve)));
  await expect(raw.call('ClaimTask', { wait }, { deadline: Date.now() + 500 })).rejects.toMatchObject({
    code: status.DEADLINE_EXCEEDED,
  });
  call.cancel();
  expect((await cancelled).code).toBe(status.CANCELLED);
  // Node may send a cancellation behind the connection's next request, but no later than that.
  await raw.call('ListQueues');
  await raw.call('CreateTask', { subject: 'untouched' });
  expect(await tasks.claim()).toMatchObject({ owner: 'lead', fence: 1, attempts: 1 });
});

test('a claim that is aborted while its task is on the way gives it back, at no cost', async () => {
  const team = world.team();
  const { tasks } = await team.client('lead');
  const proxy = await startProxy(world, world.hub.addresses.grpc);
  const runner = await team.client('ci', { address: proxy.address });
  await runner.queues.list();
  proxy.loseReplies();
  const controller = new AbortController();
  const claiming = runner.tasks.claim({ waitMs: 60_000, signal: controller.signal });
  const { id } = await tasks.create({ subject: 'in flight' });
  await until('the claim to succeed unseen', async () => (await tasks.get(id)).status === 'in_progress');
  controller.abort();
  await expect(claiming).rejects.toMatchObject({ code: 'cancelled' });
  expect(await tasks.get(id)).toMatchObject({ status: 'pending', attempts: 0 });
});

test('a claim and a completion whose answers are lost are repeated, and take effect once', async () => {
  const team = world.team();
  const { tasks } = await team.client('lead');
  const proxy = await startProxy(world, world.hub.addresses.grpc);
  const runner = await team.client('ci', { address: proxy.address });
  for (const subject of ['first', 'second']) await runner.tasks.create({ subject });
  async function losingTheAnswer(call, expected) {
    proxy.loseReplies();
    const answer = call();
    await until(expected, async () => (await tasks.get(1)).status === expected);
    proxy.cut();
    return answer;
  }
  const claimed = await losingTheAnswer(() => runner.tasks.claim(), 'in_progress');
  await losingTheAnswer(() => runner.tasks.complete(claimed, { result: 'ok' }), 'completed');
  expect(await collect(tasks.list())).toMatchObject([
    { status: 'completed', fence: 1 },
    { status: 'pending', fence: 0 },
  ]);
});

test('leases and waiting claims outlast a crash of the hub, and a wipe voids old leases', async () => {
  const { tasks } = await world.team().client('ci', { timeoutMs: 60_000 });
  await tasks.create({ subject: 'held' });
  const held = await tasks.claim({ ttlMs: 600_000 });
  const waiting = tasks.claim({ waitMs: Infinity });
  await world.hub.crash();
  await world.hub.start();
  await tasks.renew(held);
  await tasks.create({ subject: 'after the crash' });
  expect(await waiting).toMatchObject({ id: 2 });

  await world.hub.crash();
  world.hub.wipeStore();
  await world.hub.start();
  await tasks.create({ subject: 'new board' });
  expect(await tasks.claim()).toMatchObject({ id: 3, fence: held.fence });
  await expect(tasks.complete(held)).rejects.toMatchObject({ code: 'lease_lost' });
});

test('a wait that runs out is an empty answer, and does not keep other leases from expiring', async () => {
  const team = world.team();
  const { tasks } = await team.client('lead');
  const raw = rawClient(world, 'TaskService', await team.token('ci'));
  await tasks.create({ subject: 'abandoned' });
  await tasks.claim({ ttlMs: 500 });
  const poll = () => raw.call('ClaimTask', { wait: { nanos: 100e6 } });
  expect(await poll()).toEqual({});
  expect(await until('the task', async () => (await poll()).task)).toMatchObject({ id: 1, fence: 2 });
});

test('claims that share a key take one task between them, and a waiting claim ends with its token', async () => {
  const team = world.team();
  const { tasks } = await team.client('lead');
  const raw = rawClient(world, 'TaskService', await team.token('ci'));
  for (const subject of numbered(3)) await tasks.create({ subject });
  const claimThrice = () =>
    Promise.all([1, 2, 3].map(() => raw.call('ClaimTask', { idempotencyKey: 'same' })));
  const { lease } = (await claimThrice()).find(({ task }) => task);
  expect((await claimThrice()).map((answer) => answer.lease)).toEqual([lease, lease, lease]);
  expect(await collect(tasks.list({ status: 'in_progress' }))).toHaveLength(1);

  const { id } = await tasks.claim();
  const waiting = raw.call('ClaimTask', { taskId: id, wait: { seconds: 60 } }).catch((error) => error.code);
  await (await team.host('a')).mount(['ci'], { takeover: true });
  expect(await waiting).toBe(status.UNAUTHENTICATED);
});

test('large tasks are claimed whole, and listed in pages that any client can take', async () => {
  const team = world.team();
  const { tasks } = await team.client('ci');
  const text = 'x'.repeat(512 * 1024);
  await expect(tasks.create({ subject: 's', description: `${text}and more` })).rejects.toThrow('512 KiB');
  for (const subject of numbered(5)) {
    await tasks.create({ subject, description: text });
    await tasks.complete(await tasks.claim(), { result: text });
  }
  const raw = rawClient(
    world,
    'TaskService',
    await team.token('ci'),
    (await world.hub.startGateway()).address,
  );
  expect(await raw.call('ListTasks')).toMatchObject({ nextPageToken: '2' });
  expect((await collect(tasks.list())).map(({ result }) => result === text)).toEqual(Array(5).fill(true));
});
