import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { collect, firstOf, untilAgent, untilTask } from '../support/wait.js';

// Each gate notes its input, and then runs whatever script the test has left in the hub's home.
const gate = (name) => ({ command: `cat >> ${name}.log; . ./${name}.sh`, timeout: '3s' });
const world = sharedWorld({ gates: { TaskCompleted: gate('task'), TeammateIdle: gate('idle') } });
const inHome = (name) => join(world.hub.home, name);
const inputsOf = (name) =>
  readFileSync(inHome(`${name}.log`), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

function setGate(name, script) {
  mkdirSync(world.hub.home, { recursive: true });
  rmSync(inHome(`${name}.log`), { force: true });
  writeFileSync(inHome(`${name}.sh`), script);
}

test('a gate that refuses, crashes or hangs keeps the lease and says why', async () => {
  const team = world.team();
  const { tasks } = await team.client('dev', { timeoutMs: 1500 });
  await tasks.create({ subject: 'Fix', description: 'it' });
  const held = await tasks.claim({ ttlMs: 2000 });
  const refusals = {
    'echo "2 tests fail" >&2; exit 2': '2 tests fail',
    'echo oops >&2; exit 1': 'The TaskCompleted gate crashed with exit code 1. oops',
    'kill -9 $$': 'The TaskCompleted gate crashed with SIGKILL.',
    'exec sleep 600': 'The TaskCompleted gate did not finish within 3s.',
  };
  for (const [script, message] of Object.entries(refusals)) {
    setGate('task', script);
    await expect(tasks.complete(held)).rejects.toMatchObject({ code: 'wrong_state', message });
    expect(await tasks.get(1)).toMatchObject({ status: 'in_progress', feedback: message });
  }
  setGate('task', 'exit 0');
  await expect(tasks.complete({ id: 1, lease: 'stale' })).rejects.toMatchObject({ code: 'lease_lost' });
  for (let call = 0; call < 2; call++)
    expect(await tasks.complete(held)).toMatchObject({ status: 'completed', fence: 1 });
  expect(inputsOf('task')).toEqual([
    {
      hook_event_name: 'TaskCompleted',
      task_id: '1',
      task_subject: 'Fix',
      task_description: 'it',
      teammate_name: 'dev',
      team_name: team.name,
    },
  ]);
});

test("a gateway that lacks the team's gates refuses completions and idle notices", async () => {
  const team = world.team();
  writeFileSync(inHome('bare.json'), '{}');
  const { address } = await world.hub.startGateway({ flags: ['--config', inHome('bare.json')] });
  const dev = await team.client('dev', { address });
  await dev.tasks.create({ subject: 's' });
  const lacks = { code: 'unsupported', message: expect.stringContaining('this gateway lacks it') };
  await expect(dev.tasks.complete(await dev.tasks.claim())).rejects.toMatchObject(lacks);
  await expect(dev.send({ to: 'dev', kind: 'idle', body: '' })).rejects.toMatchObject(lacks);
});

test('a runner whose completion is refused fails that attempt, and the next one reads the feedback', async () => {
  const team = world.team();
  const { tasks } = await team.client('lead');
  await tasks.create({ subject: 's' });
  setGate('task', '[ $(wc -l < task.log) = 2 ] || { echo "Add a test" >&2; exit 2; }');
  expect(await world.work(await team.token('ci'), ['--until-empty', 'cat']).ended).toMatchObject({ code: 0 });
  expect(JSON.parse((await tasks.get(1)).result)).toMatchObject({ attempts: 2, feedback: 'Add a test' });
});

test('a refused completion by file is reopened, with the feedback mailed', async () => {
  const team = world.team();
  const [lead, host] = [await team.client('lead'), await team.host('a')];
  const [dev] = await host.mount(['dev'], { serves: [{ agent: 'dev', queue: 'tasks' }] });
  await host.startRelay();
  setGate('task', 'echo "Add a test" >&2; exit 2');
  await lead.tasks.create({ subject: 's' });
  dev.move(await dev.finds(({ task }) => task), 'new', 'completed');
  const again = await dev.finds(({ task }) => task);
  expect(await dev.finds(({ kind }) => kind === 'notice')).toMatchObject({
    body: expect.stringContaining('still yours: Add a test'),
  });
  expect(await dev.failure(dev.drop({ to: 'lead', replyTo: again.id, body: 'Too soon' }))).toContain(
    'Add a test',
  );

  setGate('task', 'exit 0');
  dev.drop({ to: 'lead', replyTo: again.id, body: 'With a test' });
  expect(await untilTask(lead.tasks, 1, { status: 'completed' })).toMatchObject({
    result: 'With a test',
    fence: 1,
  });
  expect(await firstOf(lead.receive())).toMatchObject({ body: 'With a test' });
});

test('a refused idle notice, by file or by call, goes no further, and its sender gets the feedback', async () => {
  const team = world.team();
  const [ci, host] = [await team.client('ci'), await team.host('a', ['dev', 'lead'])];
  await host.startRelay();
  const [dev, lead] = [host.mailbox('dev'), host.mailbox('lead')];
  setGate('idle', 'echo "Keep going" >&2; exit 2');
  const refused = dev.drop({ to: 'lead', kind: 'idle', body: 'refused' });
  dev.drop({ to: 'lead', body: 'after it' });
  expect([await dev.failure(refused), await dev.bodies(1)]).toEqual([
    expect.stringContaining('Keep going'),
    ['Keep going'],
  ]);
  await expect(ci.send({ to: 'lead', kind: 'idle', body: 'refused' })).rejects.toMatchObject({
    code: 'wrong_state',
  });
  expect(await collect(ci.receive({ follow: false }))).toMatchObject([
    { kind: 'notice', body: 'Keep going' },
  ]);
  expect(inputsOf('idle')).toEqual(
    ['dev', 'ci'].map((name) => ({
      hook_event_name: 'TeammateIdle',
      teammate_name: name,
      team_name: team.name,
    })),
  );
  await untilAgent(ci, 'dev', ({ state }) => state === 'working');

  setGate('idle', 'exit 0');
  dev.drop({ to: 'lead', kind: 'idle', body: 'passed' });
  await lead.receives(2);
  await ci.send({ to: 'lead', kind: 'idle', body: 'passed too' });
  expect(await lead.bodies(3)).toEqual(['after it', 'passed', 'passed too']);
  for (const name of ['dev', 'ci'])
    await untilAgent(ci, name, ({ state, summary }) => state === 'idle' && summary.startsWith('passed'));
});
