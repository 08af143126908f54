import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { collect, until } from '../support/wait.js';
import { freePort } from '../support/world.js';

const world = sharedWorld();

async function runner(team, name = 'ci') {
  const home = world.home(`${team.name}-${name}`);
  home.env.POSTRIDER_TOKEN = (await world.hub.run(['token', name, '--team', team.name])).stdout;
  const json = async (...args) => JSON.parse((await home.run([...args, '--json'])).stdout);
  return { home, json, run: home.run.bind(home) };
}

test('send and recv need only a token, and recv acknowledges just what it printed', async () => {
  const team = world.team();
  const [ci, lead] = [await runner(team), await team.client('lead')];
  const flags = [
    '--kind',
    'steer',
    '--priority',
    '05',
    '--reply-to',
    'q1',
    '--data',
    '{ "ts": 1766637146123456789 }',
  ];
  const sent = await ci.run(['--json', 'send', 'lead, ci', ...flags], { input: 'from\nstdin' });
  expect(Object.keys(JSON.parse(sent.stdout))).toEqual(['id']);
  await lead.send({ to: 'ci', body: '\x1b[2Jwiped\nFrom boss' });

  const { stdout: line } = await ci.run(['recv', '--count', '1', '--json']);
  expect(JSON.parse(line)).toMatchObject({
    ...JSON.parse(sent.stdout),
    from: 'ci',
    body: 'from\nstdin',
    kind: 'steer',
    priority: 5,
    replyTo: 'q1',
  });
  expect(line).toContain('"data":{"ts":1766637146123456789}');
  expect((await ci.run(['recv'])).stdout).toMatch(/^From lead, .*\n {2}\\u001b\[2Jwiped\n {2}From boss\n$/);
  expect(await ci.run(['recv', '--wait', '200ms'])).toMatchObject({ code: 3, stdout: '' });
  expect(existsSync(ci.home.home)).toBe(false);
});

test('recv --follow prints mail as it comes and stops cleanly; with its output closed, it acknowledges nothing', async () => {
  const team = world.team();
  const [{ home }, ci] = [await runner(team), await team.client('ci')];
  const following = home.spawn(['recv', '--follow', '--json']);
  for (const body of ['one', 'two']) {
    await ci.send({ to: 'ci', body });
    await until(body, () => following.stdout.includes(`"${body}"`));
  }
  expect(await following.stop('SIGINT')).toMatchObject({ code: 0 });

  const unread = home.spawn(['recv', '--follow']);
  unread.process.stdout.destroy();
  await ci.send({ to: 'ci', body: 'three' });
  expect((await unread.ended).code).toBe(1);
  expect(await collect(ci.receive({ follow: false }))).toMatchObject([{ body: 'three' }]);
});

test('a host sends as its only agent, else as <host>-cli, and --wait tells how far the mail came', async () => {
  const { a, b, bob } = await world.team().pair();
  expect(await a.run(['send', 'bob', 'one', '--wait', 'delivered'])).toMatchObject({ code: 0 });
  expect(bob.inbox()).toMatchObject([{ from: 'alice', body: 'one' }]);
  await a.mount(['carol']);
  expect(await a.run(['send', 'bob', 'two', '--wait', 'done', '--timeout', '300ms'])).toMatchObject({
    code: 3,
  });
  await a.run(['send', 'bob', 'three', '--from', 'carol']);
  expect((await bob.receives(3)).map(({ from }) => from)).toEqual(['alice', 'a-cli', 'carol']);
  b.mailbox('bob').drop({ to: 'a-cli', body: 'reply' });
  expect((await a.run(['recv', '--wait', '1m'])).stdout).toContain('reply');
});

test('a task goes through its life from the command line', async () => {
  const { json, run } = await runner(world.team());
  await run(['queue', 'add', 'gpu']);
  const added = await json(
    'task',
    'add',
    'Train',
    '--queue',
    'gpu',
    '--data',
    '{"epochs":3}',
    '--max-attempts',
    '1',
  );
  expect(added).toMatchObject({
    id: 1,
    queue: 'gpu',
    subject: 'Train',
    data: { epochs: 3 },
    status: 'pending',
  });
  expect(await run(['task', 'claim'])).toMatchObject({ code: 3, stdout: '' });
  const first = await json('task', 'claim', '--queue', 'gpu', '--ttl', '10m');
  expect(first).toMatchObject({ id: 1, owner: 'ci', lease: expect.any(String) });
  expect(await json('task', 'renew', '1', '--lease', first.lease)).toMatchObject({ status: 'in_progress' });
  expect(await json('task', 'release', '1', '--lease', first.lease)).toMatchObject({ status: 'pending' });
  const { lease } = await json('task', 'claim', '1');
  expect(await run(['task', 'done', '1', '--lease', first.lease])).toMatchObject({ code: 4 });
  await run(['task', 'done', '1', '--lease', lease, '--result', '-'], { input: 'loss 0.1' });
  expect((await run(['task', 'show', '1'])).stdout).toMatch(/status: +completed[^]*result: +loss 0.1/);

  expect((await run(['task', 'add', 'Doomed', '--max-attempts', '1'])).stdout).toBe('2\n');
  await run(['task', 'fail', '2', '--lease', (await json('task', 'claim')).lease, '--reason', 'no disk']);
  expect(await json('task', 'list')).toMatchObject([
    { status: 'completed' },
    { status: 'failed', errors: [{ reason: 'no disk' }] },
  ]);
  await run(['queue', 'remove', 'gpu']);
  expect(await json('queue', 'list')).toEqual([{ name: 'tasks', pending: 0, inProgress: 0 }]);
});

test('each kind of mistake has its exit code and a message with no stack trace', async () => {
  const { home } = await runner(world.team());
  const nobody = world.home('nobody');
  home.configure({ client: { timeout: '300ms' } });
  const misconfigured = world.home('misconfigured');
  misconfigured.configure({ relay: { rescan: 5, wacth: 'polling' } });
  const cases = [
    [home, ['sned'], 2, 'Did you mean send?'],
    [home, ['send', 'ci', 'x', '--priority', '100'], 2, 'from 0 to 99'],
    [home, ['send', 'ci', 'x', '--id', ''], 2, 'It is empty'],
    [home, ['recv', '--wait', '30'], 2, 'not a duration'],
    [
      home,
      ['task', 'list'],
      6,
      'Cannot reach the gateway',
      { POSTRIDER_ADDRESS: `127.0.0.1:${await freePort()}` },
    ],
    [nobody, ['send', 'ci', 'x'], 5, 'POSTRIDER_TOKEN'],
    [nobody, ['join', 'pri_cut'], 2, 'cut short'],
    [
      misconfigured,
      ['relay'],
      2,
      `${join(misconfigured.home, 'config.json')}: "relay.rescan": must be a duration`,
    ],
  ];
  for (const [where, args, code, text, env] of cases) {
    const result = await where.run(args, { env });
    expect(result).toMatchObject({ code, stdout: '', stderr: expect.stringContaining(text) });
    expect(result.stderr).not.toMatch(/\n\s+at /);
  }
});

test('text that looks like an option is never taken for one in silence', async () => {
  const { json, run } = await runner(world.team());
  expect(await json('task', 'add', 'odd', '--description', '-V is broken')).toMatchObject({
    description: '-V is broken',
  });
  expect(await run(['send', 'ci', '-Verbose'])).toMatchObject({ code: 2, stdout: '' });
  await run(['send', 'ci', '--', '--json']);
  expect(await json('recv')).toMatchObject({ body: '--json' });
});

test('a claim that cannot be printed is handed back', async () => {
  const team = world.team();
  const [{ home }, { tasks }] = [await runner(team), await team.client('lead')];
  const claiming = home.spawn(['task', 'claim', '--wait', '1m', '--ttl', '1h']);
  claiming.process.stdout.destroy();
  await tasks.create({ subject: 'unseen' });
  expect((await claiming.ended).code).toBe(1);
  expect(await tasks.get(1)).toMatchObject({ status: 'pending', fence: 1, attempts: 0 });
});

test('a wait during which the gateway dies ends as unreachable, not as an empty mailbox', async () => {
  const team = world.team();
  const [{ home }, gateway, { readers }] = [
    await runner(team),
    await world.hub.startGateway(),
    await storeOf(world, team),
  ];
  home.configure({ client: { timeout: '1s' } });
  const waiting = home.spawn(['recv', '--wait', '3s'], { env: { POSTRIDER_ADDRESS: gateway.address } });
  await until('a reader', async () => (await readers()).length > 0);
  await gateway.child.stop('SIGKILL');
  expect((await waiting.ended).code).toBe(6);
});

test('status shows each agent with its host and state, and each queue with its counts', async () => {
  const team = world.team();
  await team.host('a', ['alice']);
  const ci = await runner(team);
  await (await team.client('ci')).tasks.create({ subject: 'Wait here' });

  expect((await ci.run(['status'])).stdout).toMatch(/^alice +a +plain +offline [^]*^tasks +1 +0 +0$/m);
  expect(await ci.json('status')).toMatchObject({
    team: team.name,
    agents: expect.arrayContaining([expect.objectContaining({ name: 'alice', host: 'a', state: 'offline' })]),
    queues: [{ name: 'tasks', pending: 1, inProgress: 0 }],
  });
});
