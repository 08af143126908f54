// Random kills seldom land next to a rename, so these land exactly there.
import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { preload } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { numbered, until } from '../support/wait.js';

const world = sharedWorld({ limits: { unknownNameGrace: '300ms' } });

test.each([
  ['sender', 'after:accepted'],
  ['sender', 'before:sent'],
  ['sender', 'after:sent'],
  ['receiver', 'before:inbox/new'],
  ['receiver', 'after:inbox/new'],
])(
  'a %s killed %s loses and doubles nothing, though the recipient deletes what it reads',
  async (side, crash) => {
    const team = world.team();
    const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
    const [victim, other] = side === 'sender' ? [a, b] : [b, a];
    const [alice, bob] = [a.mailbox('alice'), b.mailbox('bob')];
    const read = [];
    const readAll = () =>
      read.push(...bob.list('inbox/new').map((name) => JSON.parse(bob.consume(name)).body));
    for (const body of numbered(3)) alice.drop({ to: 'bob', body });
    await other.startRelay();
    const doomed = victim.spawn(['relay'], { node: preload('crash-at-rename.js'), env: { CRASH: crash } });
    expect((await doomed.ended).signal).toBe('SIGKILL');
    readAll();

    await victim.startRelay();
    alice.drop({ to: 'bob', body: 'm3' });
    await until('the last message', () => readAll() && read.includes('m3'));
    expect(read).toEqual(numbered(4));
    await until('each in sent/', () => alice.list('sent').length === 4);
    expect(alice.list(`.postrider/accepted/${team.name}`)).toEqual([]);
  },
);

test.each(['after:accepted', 'before:inbox/new', 'after:inbox/new', 'before:sent'])(
  'a relay killed %s loses and doubles no mail between its own agents',
  async (crash) => {
    const a = await world.team().host('a', ['alice', 'bob']);
    const [alice, bob] = [a.mailbox('alice'), a.mailbox('bob')];
    for (const body of numbered(3)) alice.drop({ to: 'bob', body });
    expect(
      (await a.spawn(['relay'], { node: preload('crash-at-rename.js'), env: { CRASH: crash } }).ended).signal,
    ).toBe('SIGKILL');
    const read = bob.list('inbox/new').map((name) => JSON.parse(bob.consume(name)).body);

    await a.startRelay();
    alice.drop({ to: 'bob', body: 'm3' });
    await until('each in sent/', () => alice.list('sent').length === 4);
    expect([...read, ...bob.inbox().map(({ body }) => body)]).toEqual(numbered(4));
  },
);

test('a delivery that was cut short in a folder that is gone for good does not block the agent in its next', async () => {
  const team = world.team();
  const [lead, b] = [await team.client('lead'), await team.host('b', ['bob'])];
  await lead.send({ to: 'bob', body: 'hi' });
  await b.spawn(['relay'], { node: preload('crash-at-rename.js'), env: { CRASH: 'before:inbox/new' } }).ended;
  rmSync(b.root, { recursive: true });
  const [bob] = await b.mount(['bob'], { folder: `${b.root}-new`, takeover: true });
  await b.startRelay();
  expect(await bob.bodies(1)).toEqual(['hi']);
});

test('a sender that never heard back learns of the delivery, though the recipient has left the team since', async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  const [alice, proxy] = [a.mailbox('alice'), await startProxy(world, world.hub.addresses.nats)];
  await a.reachNatsAt(proxy.address);
  await Promise.all([a.startRelay(), b.startRelay()]);
  await alice.has('sent', alice.drop({ to: 'bob', body: 'connected' }));
  proxy.loseReplies();
  const name = alice.drop({ to: 'bob', body: 'unanswered' });
  const [, { id }] = await b.mailbox('bob').receives(2);
  await a.relay.stop('SIGKILL');
  await world.client({ token: b.token }).status(id, { waitFor: 'delivered' });
  await b.run(['unmount', b.root]);
  await a.startRelay();
  await alice.has('sent', name);
  expect(alice.list('failed')).toEqual([]);
});
