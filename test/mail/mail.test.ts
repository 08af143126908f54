import {
  closeSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  utimesSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { until } from '../support/wait.js';

const world = sharedWorld();

test('a file crosses hosts, its original is filed in sent/, and a reply finds its way back', async () => {
  const { team, alice, bob } = await world.team().pair();
  const original = '{"to":"bob", "body":"hi", "kind":"question", "data":{"pr":7}, "thread":"t1"}\n';
  writeFileSync(alice.path('outbox/hi.json'), original);
  const [question] = await bob.receives(1);
  expect(question).toEqual({
    ...{ id: expect.any(String), team: team.name, from: 'alice', to: 'bob', body: 'hi', kind: 'question' },
    ...{ priority: 50, createdAt: expect.any(String), data: { pr: 7 }, thread: 't1' },
  });
  await alice.has('sent', 'hi.json');
  expect(alice.read('sent/hi.json')).toBe(original);
  expect(alice.list('outbox')).toEqual(['tmp']);

  bob.drop({ to: question.from, body: 'hello', replyTo: question.id });
  expect(await alice.receives(1)).toMatchObject([{ from: 'bob', body: 'hello', replyTo: question.id }]);
});

test('the same name and text dropped twice is two messages', async () => {
  const { alice, bob } = await world.team().pair();
  for (const count of [1, 2]) {
    alice.drop({ to: 'bob', body: 'again' }, 'same.json');
    await bob.receives(count);
  }
  const [first, second] = bob.inbox();
  expect([first.body, second.body]).toEqual(['again', 'again']);
  expect(first.id).not.toBe(second.id);
  await until('both in sent/', () => alice.list('sent').length === 2);
});

test('a slowly written file is sent whole, though its writer pauses for longer than a broken file gets', async () => {
  const { alice, bob } = await world.team().pair();
  const text = JSON.stringify({ to: 'bob', body: 'slow 🙂 '.repeat(1000) });
  const bytes = Buffer.from(text);
  const slow = openSync(alice.path('outbox/slow.json'), 'w');
  // Each other message proves that the relay has seen the unfinished file, and is not held up by it.
  for (const [index, [from, to]] of [
    [0, 0],
    [0, 27],
    [27, 5000],
  ].entries()) {
    writeSync(slow, bytes.subarray(from, to));
    alice.drop({ to: 'bob', body: 'other' });
    await bob.receives(index + 1);
  }
  if (process.platform === 'linux') await alice.failure(alice.drop('{"to":'));
  writeSync(slow, bytes.subarray(5000));
  closeSync(slow);
  expect((await bob.bodies(4)).at(-1)).toBe(JSON.parse(text).body);
  await alice.has('sent', 'slow.json');
  expect(alice.list('failed').filter((name) => name.startsWith('slow'))).toEqual([]);
});

test('a list and a broadcast give each recipient one copy, on this host, another, or behind a token', async () => {
  const team = world.team();
  const { a, alice, bob } = await team.pair();
  const [carol] = await a.mount(['carol']);
  const ci = await team.client('ci');
  alice.drop({ to: ['bob', 'carol', 'bob'], body: 'list' });
  alice.drop({ to: '*', body: 'all' });
  alice.drop({ to: ['alice', 'bob', 'carol'], body: 'last' });
  expect(await bob.bodies(3)).toEqual(['list', 'all', 'last']);
  expect(await carol.bodies(3)).toEqual(['list', 'all', 'last']);
  expect(await alice.bodies(1)).toEqual(['last']);
  const { value } = await ci.receive().next();
  expect(value).toMatchObject({ id: bob.inbox()[1].id, body: 'all', recipients: ['bob', 'carol', 'ci'] });
});

test('a backlog goes by modification time, then name, and the inbox sorts by priority, then arrival', async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  const alice = a.mailbox('alice');
  for (const [name, time, priority] of [
    ['a', 3000, 50],
    ['c', 2000, 50],
    ['b', 2000, 50],
    ['z', 1000, 50],
    ['urgent', 4000, 5],
  ]) {
    utimesSync(
      alice.path('outbox', alice.drop({ to: 'bob', body: name, priority }, `${name}.json`)),
      time,
      time,
    );
  }
  await Promise.all([a.startRelay(), b.startRelay()]);
  expect(await b.mailbox('bob').bodies(5)).toEqual(['urgent', 'z', 'b', 'c', 'a']);
});

test('each move that the recipient makes is a receipt that the sender can see', async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  const [sender, bob] = [world.client({ token: a.token }), b.mailbox('bob')];
  const { id } = await sender.send({ to: 'bob', body: 'work' });
  const stateOf = async (options) =>
    (await sender.status(id, options)).deliveries.map(({ to, state }) => [to, state]);
  expect(await stateOf()).toEqual([['bob', 'stored']]);
  await b.startRelay();
  expect(await stateOf({ waitFor: 'delivered' })).toEqual([['bob', 'delivered']]);
  const [name] = bob.list('inbox/new');
  renameSync(bob.path('inbox/new', name), bob.path('inbox/in_process', name));
  expect(await stateOf({ waitFor: 'taken' })).toEqual([['bob', 'taken']]);
  await b.relay.stop();
  renameSync(bob.path('inbox/in_process', name), bob.path('inbox/completed', name));
  await b.startRelay();
  expect(await stateOf({ waitFor: 'done' })).toEqual([['bob', 'done']]);
});

test('a message of the largest size travels as a blob, in order, and the hub then lets go of everything', async () => {
  const { team, alice, bob } = await world.team().pair();
  const large = 'é'.repeat((8 * 2 ** 20 - '{"to":"bob","body":""}'.length) / 2);
  for (const body of ['before', large, 'after']) alice.drop({ to: 'bob', body });
  expect((await bob.bodies(3)).map((body) => (body === large ? 'large' : body.slice(0, 10)))).toEqual([
    'before',
    'large',
    'after',
  ]);
  const store = await storeOf(world, team);
  expect((await store.state('OBJ_blobs')).last_seq).toBeGreaterThan(1);
  await until('an empty store', async () => (await store.state('MAIL')).messages === 0);
  expect((await store.state('OBJ_blobs')).bytes).toBeLessThan(1000);
});

test('a running relay serves a new mount, a new agent folder, and an agent folder that was deleted', async () => {
  const { a, alice, bob } = await world.team().pair();
  const [dave] = await a.mount(['dave'], { folder: join(a.root, '../second') });
  dave.drop({ to: 'bob', body: 'from a new mount' });
  await bob.receives(1);

  const erin = a.mailbox('02.erin');
  mkdirSync(erin.path('outbox/tmp'), { recursive: true });
  erin.drop({ to: 'bob', body: 'from a new folder' });
  expect((await bob.receives(2))[1].from).toBe('02.erin');
  bob.drop({ to: '02.erin', body: 'welcome' });
  expect(await erin.bodies(1)).toEqual(['welcome']);

  // Moved away first, or the relay would make its folders again while they are being removed.
  renameSync(alice.folder, `${a.root}-deleted`);
  rmSync(`${a.root}-deleted`, { recursive: true });
  mkdirSync(alice.path('outbox/tmp'), { recursive: true });
  mkdirSync(alice.path('inbox/new'), { recursive: true });
  alice.drop({ to: 'alice', body: 'still here' });
  expect(await alice.bodies(1)).toEqual(['still here']);
});

test('a second relay on one home is refused, and the first stops cleanly on SIGTERM', async () => {
  const { a, alice, bob } = await world.team().pair();
  expect(await a.run(['relay'])).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('Another relay is already running'),
  });
  alice.drop({ to: 'bob', body: 'hi' });
  await bob.receives(1);
  expect(await a.relay.stop('SIGTERM')).toMatchObject({ code: 0 });
  expect(alice.list('sent')).toHaveLength(1);
});
