import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { until } from '../support/wait.js';

const world = sharedWorld();

const stepsIn = (events) => events.map(({ type, to, host = 'hub' }) => `${type} ${to} on ${host}`);

async function watching(client, options) {
  const events = [];
  await new Promise((onStart, reject) => {
    (async () => {
      for await (const event of client.watch({ ...options, onStart })) events.push(event);
    })().catch(reject);
  });
  return { events, sees: (fits) => until(`an event with ${fits}`, () => events.find(fits)) };
}

test("a message's trace has each recipient's steps with their hosts, also once the hub has dropped the message", async () => {
  const { team, a, alice, bob } = await world.team().connectedPair();
  const [host, ci] = [world.client({ token: a.token }), await team.client('ci')];
  alice.drop({ to: ['bob', 'ci', 'alice'], body: 'hi\u001b]0;owned\u0007\nTo eve' });
  const mail = await bob.finds(() => true);
  await until('a receipt', async () =>
    (await host.trace(mail.id)).some(({ type, to }) => type === 'mail.delivered' && to === 'bob'),
  );
  bob.move(mail, 'new', 'completed');
  await ci.acknowledge([mail.id]);
  const { state } = await storeOf(world, team);
  await until('the hub to drop it', async () => (await state('MAIL')).messages === 0);
  await until('bob to be done', async () =>
    stepsIn(await host.trace(mail.id)).includes('mail.done bob on b'),
  );

  const steps = [
    ...['mail.sent alice on a', 'mail.delivered alice on a'],
    ...['mail.sent bob on a', 'mail.stored bob on hub', 'mail.delivered bob on b', 'mail.done bob on b'],
    ...['mail.sent ci on a', 'mail.stored ci on hub', 'mail.done ci on hub'],
  ];
  expect(stepsIn(await host.trace(mail.id))).toEqual(steps);
  // This one has overheard nothing.
  const fresh = world.client({ token: a.token, address: (await world.hub.startGateway()).address });
  expect(stepsIn(await fresh.trace(mail.id))).toEqual(steps);
  expect(stepsIn(await ci.trace(mail.id))).toEqual(steps.slice(6));
  await expect((await team.client('eve')).trace(mail.id)).rejects.toMatchObject({ code: 'not_found' });

  const { stdout } = await a.run(['trace', mail.id]);
  expect(stdout).toMatch(
    /^Message \S+ from alice: hi\\u001b\]0;owned\\u0007 To eve\n[^]*^To bob\n.*Z +\+0\.000s +sent +on a\n.*stored +on the hub\n.*delivered +on b/m,
  );
  expect(await a.run(['trace', 'hi'])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/neither a task's number nor/),
  });
});

test('a message that became a task and that task have one trace', async () => {
  const team = world.team();
  const [lead, ci] = [await team.client('lead'), await team.client('ci')];
  const { id } = await lead.send({ to: 'tasks', body: 'Build it' });
  await ci.tasks.fail(await ci.tasks.claim({ waitMs: 30_000 }), { reason: 'No compiler' });
  await ci.tasks.complete(await ci.tasks.claim({ waitMs: 30_000 }));

  await lead.status(id, { waitFor: 'done' });

  const events = await lead.trace(1);
  // A quick task may be done before anybody has said that it was taken.
  expect(events.flatMap(({ type }) => (type === 'mail.taken' ? [] : type))).toEqual([
    ...['mail.sent', 'mail.stored', 'mail.delivered', 'mail.done'],
    ...['task.created', 'task.claimed', 'task.attempt_failed', 'task.claimed', 'task.completed'],
  ]);
  expect(events.at(-3)).toMatchObject({ taskId: 1, from: 'ci', to: 'tasks', reason: 'No compiler' });
  expect(await lead.trace(id)).toEqual(events);
  await expect(lead.trace(2)).rejects.toMatchObject({ code: 'not_found' });
});

test('watch shows remote, local and task traffic, through its filters, and takes no mail', async () => {
  const { team, a, alice, bob } = await world.team().connectedPair();
  const [host, ci] = [world.client({ token: a.token }), await team.client('ci')];
  const [all, ofBob, steers, tasks, own] = await Promise.all([
    watching(host),
    watching(host, { names: ['bob'], types: ['mail.sent'] }),
    watching(host, { kinds: ['steer'] }),
    watching(host, { types: ['task'] }),
    watching(ci, { types: ['mail'] }),
  ]);
  alice.drop({ to: 'alice', body: 'local' });
  await all.sees(({ type, to }) => type === 'mail.delivered' && to === 'alice');
  alice.drop({ to: 'bob', body: 'remote', kind: 'steer' });
  await steers.sees(({ type }) => type === 'mail.delivered');
  await ci.tasks.create({ subject: 'Build' });
  await ci.send({ to: 'bob', body: 'last' });
  for (const one of [all, ofBob, own]) await one.sees(({ text }) => text === 'last');
  await tasks.sees(() => true);

  const textsOf = ({ events }) => events.flatMap(({ type, text }) => (type === 'mail.sent' ? text : []));
  expect([all, ofBob, steers, own].map(textsOf)).toEqual([
    ['local', 'remote', 'last'],
    ['remote', 'last'],
    ['remote'],
    ['last'],
  ]);
  expect(ofBob.events).toHaveLength(2);
  expect(stepsIn(steers.events)).toEqual([
    'mail.sent bob on a',
    'mail.stored bob on hub',
    'mail.delivered bob on b',
  ]);
  expect(tasks.events).toMatchObject([{ type: 'task.created', taskId: 1, from: 'ci', text: 'Build' }]);
  expect((await bob.bodies(2)).sort()).toEqual(['last', 'remote']);
});

test('the command prints a line for each event, which no body can break out of', async () => {
  const { a, alice, bob } = await world.team().connectedPair();
  alice.drop({ to: 'bob', body: '\u001b[2J\u009b1m\r\n12:00:00.000  mail.sent' });
  await bob.receives(1);
  const watch = (...flags) => a.run(['watch', '--recent', '--count', '1', ...flags]);
  expect((await watch()).stdout).toMatch(
    /^[\d:.]{12} +mail\.sent +alice > bob +\S+ +\\u001b\[2J\\u009b1m 12:00:00\.000 mail\.sent\n$/,
  );
  expect(JSON.parse((await watch('--json', '--type', 'mail.delivered')).stdout)).toMatchObject({
    to: 'bob',
    host: 'b',
  });
  expect(await watch('--type', 'mial')).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/must be one of mail, task/),
  });
});

test('a host can keep its local mail from watchers, and a limited token may not watch', async () => {
  const team = world.team();
  const a = await team.host('a', ['alice']);
  a.configure({ relay: { showLocalMail: false } });
  await a.startRelay();
  await a.untilTeamIsHealthy();
  const all = await watching(world.client({ token: a.token }));
  a.mailbox('alice').drop({ to: 'alice', body: 'private' });
  await all.sees(({ type }) => type === 'mail.delivered');
  expect(JSON.stringify(all.events)).not.toContain('private');

  for (const limits of [{ only: ['claim'] }, { queues: ['tasks'] }]) {
    const limited = world.client({ token: await team.token('runner', limits) });
    for (const call of [() => limited.teamStatus(), () => limited.trace(1), () => limited.watch().next()])
      await expect(call()).rejects.toMatchObject({ code: 'denied' });
  }
});
