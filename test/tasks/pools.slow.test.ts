import { expect, test } from 'vitest';
import { AdminClient } from '../../dist/client/admin-client.js';
import { HostHome } from '../../dist/config/host-home.js';
import { layoutNamed } from '../../dist/layouts/registry.js';
import { mountFolder } from '../../dist/host/mounting.js';
import { crashAtRename } from '../crash-points/seamed-relay.js';
import { sharedWorld } from '../support/hooks.js';
import { collect, firstOf, numbered, until, untilAgent, untilTask } from '../support/wait.js';

const world = sharedWorld();
const task = (id) => (message) => message.task?.id === id;
const notice = ({ kind }) => kind === 'notice';

async function serving(team, name, agent, relay = {}) {
  const host = await team.host(name);
  host.configure({ relay });
  const [box] = await host.mount([agent], { serves: [{ agent, queue: 'tasks' }] });
  return { host, box };
}

test('an agent gets one task at a time, and finishes it by a reply, a failing reply or a move', async () => {
  const team = world.team();
  const [lead, host] = [await team.client('lead'), await team.host('a')];
  expect(await host.run(['mount', host.root, '--serve', 'dev=nope'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no queue "nope"'),
  });
  expect((await host.run(['mount', host.root, '--serve', 'dev=tasks'])).stdout).toContain(
    'dev (serves tasks)',
  );
  await host.startRelay();
  const dev = host.mailbox('dev');
  await untilAgent(lead, 'dev', ({ state }) => state === 'idle');

  const { id } = await lead.send({ to: 'tasks', body: 'Fix it\nplease', data: { pr: 7 } });
  for (const subject of numbered(3))
    await lead.tasks.create({ subject, description: 'more', maxAttempts: 1 });
  const first = await dev.finds(task(1));
  expect(dev.inbox()).toMatchObject([
    { from: 'lead', kind: 'task', body: 'Fix it\nplease', data: { pr: 7 } },
  ]);
  expect(await lead.tasks.get(2)).toMatchObject({ status: 'pending' });
  await dev.has('sent', dev.drop({ to: first.from, replyTo: first.id, body: 'Fixed' }));
  expect(await firstOf(lead.receive())).toMatchObject({ from: 'tasks', body: 'Fixed', replyTo: id });

  const second = await dev.finds(task(2));
  expect(second.body).toBe('m0\n\nmore');
  dev.drop({ to: 'tasks', replyTo: second.id, body: 'No way', data: { failed: true } });
  dev.move(await dev.finds(task(3)), 'new', 'completed');
  const fourth = await dev.finds(task(4));
  dev.drop({ to: 'lead', replyTo: fourth.id, body: 'Both' });
  dev.move(fourth, 'new', 'completed');
  await untilTask(lead.tasks, 4, { status: 'completed' });
  expect(await dev.failure(dev.drop({ to: 'tasks', replyTo: second.id, body: 'Again' }))).toContain(
    'is finished',
  );

  expect(await collect(lead.tasks.list())).toMatchObject([
    { status: 'completed', owner: 'dev', result: 'Fixed' },
    { status: 'failed', errors: [{ reason: 'No way' }] },
    { status: 'completed', result: '' },
    { status: 'completed', result: 'Both' },
  ]);
  const bodies = async () => (await collect(lead.receive({ follow: false }))).map(({ body }) => body);
  await until('the reply', async () => (await bodies()).includes('Both'));
  expect(await bodies()).toEqual(['Fixed', 'Both']);
});

test('a task that is not taken in time goes to another agent, whose relay renews for as long as it takes', async () => {
  const team = world.team();
  const { tasks } = await team.client('lead');
  const [asleep, awake] = [
    await serving(team, 'a', 'asleep', { takeWithin: '1s' }),
    await serving(team, 'b', 'awake', { leaseTtl: '2s' }),
  ];
  await asleep.host.startRelay();
  await tasks.create({ subject: 's' });
  await untilTask(tasks, 1, { fence: 1 });
  await awake.host.startRelay();
  const handed = await awake.box.finds(task(1));
  awake.box.move(handed, 'new', 'in_process');
  expect([handed.task.attempt, asleep.box.inbox()]).toEqual([1, []]);
  await asleep.host.relay.stop();

  await tasks.claim({ id: (await tasks.create({ subject: 'a clock' })).id, ttlMs: 2500 });
  await untilTask(tasks, 2, { status: 'pending' });
  awake.box.move(handed, 'in_process', 'completed');
  expect(await untilTask(tasks, 1, { status: 'completed' })).toMatchObject({ owner: 'awake', errors: [] });
});

test('when a host dies another takes its task, and on its return the stale file is withdrawn and its result refused', async () => {
  const team = world.team();
  const lead = await team.client('lead');
  const [one, two] = [await serving(team, 'a', 'one', { leaseTtl: '1s' }), await serving(team, 'b', 'two')];
  await one.host.startRelay();
  await lead.tasks.create({ subject: 's' });
  const stale = await one.box.finds(task(1));
  one.box.move(stale, 'new', 'in_process');
  await one.host.relay.stop('SIGKILL');
  await two.host.startRelay();
  const current = await two.box.finds(task(1));
  const late = one.box.drop({ to: 'lead', replyTo: stale.id, body: 'stale' });

  await one.host.startRelay();
  expect(await one.box.finds(notice)).toMatchObject({ body: expect.stringContaining('no longer yours') });
  expect([await one.box.failure(late), one.box.list('inbox/in_process')]).toEqual([
    expect.stringContaining('no longer yours'),
    [],
  ]);
  two.box.drop({ to: 'lead', replyTo: current.id, body: 'current' });
  expect(await firstOf(lead.receive())).toMatchObject({ body: 'current' });
  expect(await lead.tasks.get(1)).toMatchObject({ result: 'current', owner: 'two' });
});

test('a relay that restarts in time keeps its lease, wherever it was stopped', async () => {
  const team = world.team();
  const { tasks } = await team.client('lead');
  const { host, box } = await serving(team, 'a', 'dev');
  await tasks.create({ subject: 's' });
  for (const where of ['before:new', 'after:new']) {
    expect(await host.spawn(['relay'], crashAtRename(where)).ended).toMatchObject({ signal: 'SIGKILL' });
  }
  expect(await (await host.startRelay()).stop()).toMatchObject({ code: 0 });
  box.drop({ to: 'tasks', replyTo: box.inbox()[0].id, body: 'done' });
  await host.spawn(['relay'], crashAtRename('before:sent')).ended;
  await host.startRelay();
  await box.has('sent', '000001.json');
  expect([await collect(tasks.list()), box.inbox(), box.list('failed')]).toMatchObject([
    [{ result: 'done', fence: 1 }],
    [{ kind: 'task' }],
    [],
  ]);
});

test('a cancelled task is withdrawn, and an agent that stops serving or shuts down gives its task back', async () => {
  const team = world.team();
  const lead = await team.client('lead');
  const { host, box } = await serving(team, 'a', 'dev');
  await host.startRelay();
  for (const subject of numbered(2)) await lead.tasks.create({ subject });
  await box.finds(task(1));
  await lead.tasks.cancel(1);
  await Promise.all([box.finds(task(2)), box.finds(notice)]);
  expect(box.inbox()).toMatchObject([
    { body: expect.stringContaining('was cancelled') },
    { task: { id: 2 } },
  ]);

  await host.mount([], { serves: [{ agent: 'dev' }] });
  expect(await untilTask(lead.tasks, 2, { status: 'pending' })).toMatchObject({ attempts: 0 });
  expect(box.inbox().filter(task(2))).toEqual([]);

  await host.mount([], { serves: [{ agent: 'dev', queue: 'tasks' }] });
  await box.finds(task(2));
  const shutdown = lead.shutdown('dev');
  const request = await box.finds(({ kind }) => kind === 'shutdown_request');
  box.drop({
    to: 'lead',
    kind: 'shutdown_response',
    replyTo: request.id,
    body: '',
    data: { approved: true },
  });
  expect(await shutdown).toMatchObject({ approved: true });
  await untilAgent(lead, 'dev', ({ state, taskIds }) => state === 'offline' && taskIds.length === 0);
  expect(await lead.tasks.claim({ waitMs: 60_000 })).toMatchObject({ id: 2, attempts: 1 });
});

test('a layout with no way to complete a task refuses to serve', async () => {
  const host = await world.team().host('a');
  const mounter = {
    home: new HostHome(host.home),
    membership: host.membership,
    admin: world.closeLater(new AdminClient({ token: host.token })),
  };
  const request = {
    folder: host.root,
    layout: { ...layoutNamed('plain'), canServe: false },
    agents: [],
    serves: [{ agent: 'dev', queue: 'tasks' }],
  };
  await expect(mountFolder(mounter, request)).rejects.toThrow('no way to complete a task');
  expect(mounter.home.mounts()).toEqual([]);
});

test.each(['a reply', 'a move'])(
  '%s just before an approved shutdown still completes the task, and mounting brings the agent back',
  async (how) => {
    const team = world.team();
    const lead = await team.client('lead');
    const { host, box } = await serving(team, 'a', 'dev');
    await host.startRelay();
    await lead.tasks.create({ subject: 's' });
    const handed = await box.finds(task(1));
    await expect(
      world.client({ token: host.token }).send({ to: 'tasks', body: '', replyTo: handed.id }),
    ).rejects.toThrow('outbox');
    const shutdown = lead.shutdown('dev');
    const request = await box.finds(({ kind }) => kind === 'shutdown_request');
    if (how === 'a move') box.move(handed, 'new', 'completed');
    else box.drop({ to: 'tasks', replyTo: handed.id, body: '' });
    box.drop({
      to: 'lead',
      kind: 'shutdown_response',
      replyTo: request.id,
      body: '',
      data: { approved: true },
    });
    await shutdown;
    expect(await lead.tasks.get(1)).toMatchObject({ status: 'completed', fence: 1 });

    await untilAgent(lead, 'dev', ({ state }) => state === 'offline');
    await lead.tasks.create({ subject: 'next' });
    await host.mount(['dev']);
    await box.finds(task(2));
  },
);
