import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { startProxy } from '../support/proxy.js';
import { collect, firstOf, until, untilAgent, untilTask } from '../support/wait.js';

const world = sharedWorld();
const ofKind =
  (wanted) =>
  ({ kind }) =>
    kind === wanted;

async function holder() {
  const team = world.team();
  const [lead, dev] = [await team.client('lead'), await team.client('dev')];
  await lead.tasks.create({ subject: 's' });
  return { team, lead, dev };
}

test('a question makes its task wait, with the lease kept, and of two answers one counts', async () => {
  const { lead, dev } = await holder();
  const events = [];
  await new Promise((onStarted) => {
    (async () => {
      for await (const { type, by } of lead.tasks.watch({ ids: [1], onStarted }))
        events.push(`${type} ${by}`);
    })().catch(() => undefined);
  });
  const held = await dev.tasks.claim({ ttlMs: 1500 });
  const asking = dev.ask({ to: 'lead', body: 'Which one?' });
  const question = await firstOf(lead.receive());
  expect(await lead.tasks.get(1)).toMatchObject({
    status: 'waiting',
    questions: [{ id: question.id, to: 'lead', body: 'Which one?' }],
  });
  for (const kind of ['steer', 'follow_up', 'nudge'])
    await lead.send({ to: 'dev', kind, body: '', replyTo: question.id });
  await lead.tasks.claim({ id: (await lead.tasks.create({ subject: 'a clock' })).id, ttlMs: 2000 });
  await untilTask(lead.tasks, 2, { status: 'pending' });

  const answers = await Promise.allSettled(
    ['this', 'that'].map((body) => lead.respond(question.id, { body })),
  );
  const answer = await asking;
  expect(answers.map(({ value, reason }) => value?.id ?? reason.code).sort()).toEqual(
    [answer.id, 'wrong_state'].sort(),
  );
  expect(await dev.tasks.complete(held)).toMatchObject({ fence: 1 });
  await until('the last event', () => events.length === 4);
  expect(events).toEqual(['task.claimed dev', 'task.asked dev', 'task.responded lead', 'task.completed dev']);
  expect((await collect(dev.receive({ follow: false }))).map(({ kind }) => kind)).toEqual([
    'steer',
    'follow_up',
    'nudge',
  ]);
});

test('a response to something that is not waiting is refused, and writes nothing', async () => {
  const { team, lead, dev } = await holder();
  const held = await dev.tasks.claim();
  const ids = { message: (await dev.send({ to: 'lead', body: 'No question' })).id };
  expect(
    await dev.ask({ to: 'lead', body: '?' }, { waitMs: 50, onSent: (id) => (ids.givenUp = id) }),
  ).toBeUndefined();
  expect(await lead.tasks.get(1)).toMatchObject({ status: 'in_progress' });
  const asking = dev
    .ask({ to: 'lead', body: '?' }, { onSent: (id) => (ids.released = id) })
    .catch(({ code }) => code);
  await until('the question', () => ids.released);
  await dev.tasks.release(held);
  expect(await asking).toBe('lease_lost');

  const { state } = await storeOf(world, team);
  const written = () =>
    Promise.all(['MAIL', 'RECEIPTS', 'KV_board'].map(async (stream) => (await state(stream)).last_seq));
  const before = await written();
  for (const id of Object.values(ids))
    await expect(lead.respond(id, { body: 'x' })).rejects.toMatchObject({ code: 'wrong_state' });
  const env = { POSTRIDER_TOKEN: await team.token('lead') };
  expect(await world.home('cli').run(['respond', '1', 'x'], { env })).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('it is pending'),
  });
  expect(await written()).toEqual(before);
});

test('a file answers a question, on one host too, and a question by file can be responded to once', async () => {
  const team = world.team();
  const [lead, a] = [await team.client('lead'), await team.host('a', ['alice', 'bob'])];
  await a.startRelay();
  const [alice, bob] = [a.mailbox('alice'), a.mailbox('bob')];
  const asking = a.run(['ask', 'bob', 'Ready?', '--from', 'alice']);
  bob.drop({ to: 'alice', replyTo: (await bob.finds(ofKind('question'))).id, body: 'Yes' });
  expect(await asking).toMatchObject({ code: 0, stdout: 'Yes\n' });

  bob.drop({ to: 'alice', kind: 'question', body: 'And you?' });
  const { id } = await alice.finds(ofKind('question'));
  await until('the hub to hear of it', () =>
    world
      .client({ token: a.token })
      .status(id)
      .catch(() => undefined),
  );
  await lead.respond(id, { body: 'She is' });
  expect(await bob.finds(ofKind('response'))).toMatchObject({ from: 'lead', replyTo: id, body: 'She is' });
  await expect(lead.respond(id, { body: 'Again' })).rejects.toThrow('lead has answered it');
});

test('an answer that has left the hub while its asker was cut off still reaches it', async () => {
  const team = world.team();
  const { a, alice, bob } = await team.pair();
  const gateway = await world.hub.startGateway();
  const asking = world.client({ token: a.token, address: gateway.address }).ask({ to: 'bob', body: '?' });
  const question = await bob.finds(ofKind('question'));
  await gateway.child.stop('SIGKILL');
  bob.drop({ to: 'alice', replyTo: question.id, body: 'Yes' });
  await alice.receives(1);
  const { state } = await storeOf(world, team);
  await until('the hub to hold no mail', async () => (await state('MAIL')).messages === 0, { everyMs: 50 });
  await world.hub.startGateway({ port: gateway.port });
  expect(await asking).toMatchObject({ body: 'Yes' });
});

test('a runner that was cut off during a request to shut down gets it on its return', async () => {
  const team = world.team();
  const [lead, proxy] = [await team.client('lead'), await startProxy(world, world.hub.addresses.grpc)];
  const near = await (await team.client('ci')).attend({ instance: 'near' });
  const far = await (await team.client('ci', { address: proxy.address })).attend({ instance: 'far' });
  proxy.stall();
  const { id } = await lead.send({ to: 'ci', kind: 'shutdown_request', body: 'Stop' });
  expect(await firstOf(near)).toMatchObject({ id });
  await lead.status(id, { waitFor: 'done' });
  proxy.cut();
  expect(await firstOf(far)).toMatchObject({ id, from: 'lead' });
});

test('agents show as working, idle or offline; a rejection removes nobody; and a team is deleted only once all are gone', async () => {
  const team = world.team();
  const { a, b, alice, bob } = await team.pair();
  const watcher = world.client({ token: a.token });
  const hub = (...args) => world.hub.run([...args, '--team', team.name]);
  await team.token('ci');
  alice.drop({ to: 'bob', kind: 'idle', body: 'The parser is done' });
  await untilAgent(watcher, 'alice', ({ state }) => state === 'idle');
  await untilAgent(watcher, 'bob', ({ state }) => state === 'working');
  expect((await hub('team', 'list')).stdout).toMatch(
    /alice +a \(plain\) +idle +The parser is done\n[^]*bob .* working \(assumed\)\n.* ci +token +offline/,
  );
  bob.drop({ to: 'alice', body: 'More work' });
  alice.move(await alice.finds(ofKind('message')), 'new', 'in_process');
  expect(await untilAgent(watcher, 'alice', ({ state }) => state === 'working')).not.toHaveProperty(
    'summary',
  );

  async function askBobToStop(data) {
    const running = hub('shutdown', 'bob');
    const request = await bob.finds(ofKind('shutdown_request'));
    bob.consume(request.file);
    bob.drop({ to: request.from, kind: 'shutdown_response', body: '', data });
    return running;
  }
  expect(await askBobToStop({ approved: false, reason: 'Busy' })).toMatchObject({
    code: 4,
    stdout: 'bob rejected it: Busy\n',
  });
  expect(await hub('team', 'delete')).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('online: alice, bob.'),
  });
  expect(await askBobToStop({ approved: true })).toMatchObject({ code: 0 });
  await a.relay.stop('SIGKILL');
  await until('all to be offline', async () =>
    (await watcher.agents()).every(({ state }) => state === 'offline'),
  );
  expect(await hub('team', 'delete')).toMatchObject({ code: 0 });
  await expect(watcher.agents()).rejects.toMatchObject({ code: 'unauthenticated' });
  await b.relay.logged(/The hub is away/);

  // The name is free for a new team, which the same home can join, and which gets none of the old one's mail.
  await until(
    'the relay to accept it',
    (
      (name) => () =>
        !bob.list('outbox').includes(name)
    )(bob.drop({ to: 'ci', body: 'old' })),
  );
  const ci = await team.client('ci');
  expect(await b.run(['join', await world.hub.admin().invite(team.name, 'b')])).toMatchObject({ code: 0 });
  const [fresh] = await b.mount(['bob'], { folder: `${b.root}-new` });
  fresh.drop({ to: 'ci', body: 'new' });
  expect(await firstOf(ci.receive())).toMatchObject({ body: 'new' });
});

test('an answer by mail ends the wait of a task whose asker has died', async () => {
  const { team, lead, dev } = await holder();
  await dev.tasks.claim();
  const asking = world
    .home('cli')
    .spawn(['ask', 'lead', '?'], { env: { POSTRIDER_TOKEN: await team.token('dev') } });
  const { id } = await firstOf(lead.receive());
  await asking.stop('SIGKILL');
  await lead.send({ to: 'dev', replyTo: id, body: 'Yes' });
  expect(await untilTask(lead.tasks, 1, { status: 'in_progress' })).toMatchObject({ fence: 1 });
});

test('an agent that has shut down is online again once it waits for work', async () => {
  const { lead, dev } = await holder();
  await dev.tasks.claim();
  const shutdown = lead.shutdown('dev');
  const { id } = await firstOf(dev.receive());
  await dev.send({ to: 'lead', kind: 'shutdown_response', replyTo: id, body: '', data: { approved: true } });
  await shutdown;
  await untilAgent(lead, 'dev', ({ state, taskIds }) => state === 'offline' && taskIds.length === 0);
  await lead.tasks.delete(1);
  dev.tasks.claim({ waitMs: 60_000 }).catch(() => undefined);
  expect(await untilAgent(lead, 'dev', ({ state }) => state !== 'offline')).toMatchObject({ state: 'idle' });
});

test("a further gateway's own gate cannot be gone around through the hub's", async () => {
  const { team, dev } = await holder();
  const config = join(world.hub.home, 'gated.json');
  writeFileSync(
    config,
    JSON.stringify({ gates: { TeammateIdle: { command: 'exit 2', teams: [team.name] } } }),
  );
  await world.hub.startGateway({ flags: ['--config', config] });
  const refusal = () =>
    dev.send({ to: 'lead', kind: 'idle', body: '' }).then(
      () => undefined,
      (error) => error,
    );
  expect(await until('a refusal', refusal, { everyMs: 50 })).toMatchObject({ code: 'unsupported' });
});
