import { execFileSync, spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { ownWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { preload } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { collect, firstOf, numbered, until } from '../support/wait.js';

const dropAll = (box, to, bodies) => bodies.forEach((body) => box.drop({ to, body }));

test('with the hub away, local mail flows and the rest waits; when it is back, all arrives with no restart', async () => {
  const world = await ownWorld();
  const { a, alice, bob } = await world.team().pair();
  await world.hub.child.stop();
  await a.relay.logged(/The hub is away/);
  const bodies = numbered(50);
  dropAll(alice, 'bob', bodies);
  alice.drop({ to: 'alice', body: 'local' }, 'local.json');
  expect(await alice.bodies(1)).toEqual(['local']);
  // The outage lasts for more attempts than a NATS client makes by default.
  const { attempts, close } = await world.hub.countKnocks();
  await until('30 attempts to reconnect', () => attempts() >= 30);
  await close();
  expect(alice.list('sent')).toEqual(['local.json']);

  await world.hub.start();
  expect(await bob.bodies(50)).toEqual(bodies);
  await until('all in sent/', () => alice.list('sent').length === 51);
  expect(alice.list('failed')).toEqual([]);
});

test('a relay that has never reached the hub delivers within its mount, a broadcast included', async () => {
  const world = await ownWorld();
  const team = world.team();
  const b = await team.host('b', ['bob']);
  const a = await team.host('a', ['alice', 'carol']);
  await world.hub.child.stop();
  await a.startRelay();
  a.mailbox('alice').drop({ to: '*', body: 'all' });
  expect(await a.mailbox('carol').bodies(1)).toEqual(['all']);
  await Promise.all([world.hub.start(), b.startRelay()]);
  expect(await b.mailbox('bob').bodies(1)).toEqual(['all']);
});

test('a deleted consumer is replaced', async () => {
  const world = await ownWorld();
  const { team, alice, bob } = await world.team().pair();
  const { manager, readers } = await storeOf(world, team);
  for (const count of [1, 2, 3]) {
    const consumers = await until('both readers', async () => {
      const found = await readers();
      return found.length === 2 && found;
    });
    for (const { name } of consumers) await manager.consumers.delete('MAIL', name);
    alice.drop({ to: 'bob', body: `m${count - 1}` });
    expect(await bob.bodies(count)).toEqual(numbered(count));
  }
});

test('a wiped store loses no relayed mail and doubles none, and old tokens still work', async () => {
  const world = await ownWorld();
  const { team, b, alice, bob } = await world.team().pair();
  const ci = await team.client('ci');
  const bodies = numbered(60);
  dropAll(alice, 'bob', bodies.slice(0, 20));
  await bob.receives(20);
  b.relay.process.kill('SIGSTOP');
  dropAll(alice, ['bob', 'ci'], bodies.slice(20, 40));
  await until('the hub to have them', () => alice.list('sent').length === 40);
  await world.hub.crash();
  world.hub.wipeStore();
  dropAll(alice, 'bob', bodies.slice(40));
  await world.hub.start();
  b.relay.process.kill('SIGCONT');

  expect(await bob.bodies(60)).toEqual(bodies);
  const streamed = [];
  for await (const { body } of ci.receive()) if (streamed.push(body) === 20) break;
  expect(streamed).toEqual(bodies.slice(20, 40));
});

test('a relay catches up on many missed receipts in a few round trips, so that a wipe repeats none', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [a, ci] = [await team.host('a', ['alice']), await team.client('ci')];
  const alice = a.mailbox('alice');
  await a.startRelay();
  // One at a time, so that each has a receipt of its own.
  for (const body of numbered(30)) await alice.has('sent', alice.drop({ to: 'ci', body }));
  await a.relay.stop();
  for await (const message of ci.receive()) {
    await message.ack();
    if (message.body === 'm29') break;
  }
  await a.reachNatsAt((await startProxy(world, world.hub.addresses.nats, { delayMs: 100 })).address);
  await a.startRelay();
  // Each takes a round trip.
  for (const body of numbered(30)) await alice.has('sent', alice.drop({ to: 'a-cli', body }));
  await world.hub.crash();
  world.hub.wipeStore();
  await world.hub.start();
  alice.drop({ to: 'ci', body: 'after the wipe' });
  expect(await firstOf(ci.receive())).toMatchObject({ body: 'after the wipe' });
});

test('a relay learns that mail has arrived although a full store refuses its repeat, so that a wipe repeats none', async () => {
  const world = await ownWorld({ storage: { mailBytes: 2 ** 20 } });
  const team = world.team();
  const [a, ci] = [await team.host('a', ['alice']), await team.client('ci')];
  const [alice, proxy] = [a.mailbox('alice'), await startProxy(world, world.hub.addresses.nats)];
  await team.token('away');
  await a.reachNatsAt(proxy.address);
  await a.startRelay();
  await a.untilTeamIsHealthy();
  proxy.loseReplies();
  const name = alice.drop({ to: 'ci', body: 'x'.repeat(20_000) });
  const message = await firstOf(ci.receive());
  await a.relay.stop('SIGKILL');
  await message.ack();
  const { state } = await storeOf(world, team);
  await until('its removal', async () => (await state('MAIL')).messages === 0, { everyMs: 100 });
  const fill = async () => ci.send({ to: 'away', body: 'y'.repeat(15_000) }).then(fill);
  await expect(fill()).rejects.toMatchObject({ code: 'exhausted' });

  await a.startRelay();
  await alice.has('sent', name);
  await a.relay.stop();
  await world.hub.crash();
  world.hub.wipeStore();
  await world.hub.start();
  await a.startRelay();
  alice.drop({ to: 'ci', body: 'after the wipe' });
  expect((await firstOf(ci.receive())).body.slice(0, 20)).toBe('after the wipe');
});

test('streams that are deleted under a running hub come back, and so does the mail', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  const [alice, bob] = [a.mailbox('alice'), b.mailbox('bob')];
  await a.startRelay();
  dropAll(alice, 'bob', ['m0', 'm1']);
  await until('the hub to have them', () => alice.list('sent').length === 2);
  const { manager } = await storeOf(world, team);
  for (const name of await manager.streams.names().next()) await manager.streams.delete(name);
  alice.drop({ to: 'bob', body: 'm2' });
  await b.startRelay();
  expect(await bob.bodies(3)).toEqual(numbered(3));
});

test('a watcher that reports nothing only slows mail down', async () => {
  const world = await ownWorld();
  const { a, alice, bob } = await world.team().pair({ node: preload('silent-watcher.js') });
  await a.relay.logged(/silenced the watch on .*outbox/);
  for (const count of [1, 2]) {
    alice.drop({ to: 'bob', body: `m${count - 1}` });
    expect(await bob.bodies(count)).toEqual(numbered(count));
  }
});

test('polling serves a mount that gives no events, without waiting for a rescan', async () => {
  const world = await ownWorld();
  const a = await world.team().host('a', ['alice']);
  a.configure({ relay: { watch: 'polling', rescan: '1h' } });
  await a.startRelay({ node: preload('silent-watcher.js') });
  for (const count of [1, 2, 3]) {
    a.mailbox('alice').drop({ to: 'alice', body: `m${count - 1}` });
    expect(await a.mailbox('alice').bodies(count)).toEqual(numbered(count));
  }
});

test('a large body that the hub has lost is sent again, to a folder and to a token, in its order', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [a, b, ci] = [
    await team.host('a', ['alice']),
    await team.host('b', ['bob']),
    await team.client('ci'),
  ];
  const [alice, bodies] = [a.mailbox('alice'), ['large'.padEnd(600_000), 'small']];
  await a.startRelay();
  for (const body of bodies) await alice.has('sent', alice.drop({ to: ['bob', 'ci'], body }));
  await a.relay.stop();
  await (await storeOf(world, team)).manager.streams.purge('OBJ_blobs');
  expect(await collect(ci.receive({ follow: false }))).toEqual([]);

  await b.startRelay();
  await a.startRelay();
  expect(await b.mailbox('bob').bodies(2)).toEqual(bodies);
  const received = [];
  for await (const { body } of ci.receive()) if (received.push(body) === 2) break;
  expect([received, alice.list('failed')]).toEqual([bodies, []]);
});

test('a full hub makes the sender wait, and evicts nothing', async () => {
  const world = await ownWorld({ storage: { mailBytes: 2 ** 20 } });
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  await a.startRelay();
  const bodies = numbered(25).map((body, index) => body.padEnd(index % 3 ? 100_000 : 200_000));
  dropAll(a.mailbox('alice'), 'bob', bodies);
  await a.relay.logged(/The hub cannot store more/);
  await expect(
    world.client({ token: a.token }).send({ to: 'bob', body: 'x'.repeat(400_000) }),
  ).rejects.toMatchObject({ code: 'exhausted', message: expect.stringContaining('storage.mailBytes') });
  const { problems } = await world.client({ token: a.token }).teamStatus({ patienceMs: 0 });
  expect(problems.map(({ code }) => code)).toEqual(expect.arrayContaining(['mail_held', 'mail_unsent']));
  // Small mail fills what room the large has left.
  const lead = await team.client('lead');
  await until('the store to show as full', async () => {
    await lead.send({ to: 'lead', body: 'x'.repeat(20_000) }).catch(() => undefined);
    return (await lead.teamStatus()).problems[0].code === 'store_full';
  });
  for await (const message of lead.receive({ follow: false })) await message.ack();
  await b.startRelay();
  expect((await b.mailbox('bob').bodies(25)).map((body) => body.trim())).toEqual(numbered(25));
});

test('on a slow link large messages arrive, and local mail does not wait for them', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [lead, b] = [await team.client('lead'), await team.host('b', ['bob', 'carol'])];
  const proxy = await startProxy(world, world.hub.addresses.nats, { bytesPerSecond: 200_000 });
  await b.reachNatsAt(proxy.address);
  for (const size of [480_000, 900_000]) await lead.send({ to: 'bob', body: 'x'.repeat(size) });
  await b.startRelay();
  await until('the download of the second', () => proxy.bytesDown > 600_000);
  b.mailbox('carol').drop({ to: 'bob', body: 'local' });
  expect((await b.mailbox('bob').bodies(3)).map(({ length }) => length)).toEqual([480_000, 5, 900_000]);
});

test('a stream that is to end says so when the store goes away under it', async () => {
  const world = await ownWorld();
  const team = world.team();
  const lead = await team.client('lead');
  for (const body of numbered(40)) await lead.send({ to: 'lead', body: body.padEnd(200_000) });
  const { address } = await world.hub.startGateway();
  const stream = (await team.client('lead', { address, timeoutMs: 1000 })).receive({ follow: false });
  await stream.next();
  await world.hub.child.stop();
  await expect(collect(stream)).rejects.toMatchObject({ code: 'unreachable' });
});

const withFileLimits = test.skipIf(spawnSync('prlimit', ['--version']).error);

withFileLimits('a server that could not write for a while stores mail again (needs prlimit)', async () => {
  const world = await ownWorld();
  const { alice, bob } = await world.team().pair();
  const pid = world.hub.serverPid();
  execFileSync('prlimit', [`--pid=${pid}`, '--fsize=10:']);
  dropAll(alice, 'bob', numbered(10));
  await world.hub.child.logged(/file too large/);
  // Newer servers give up for good, and the hub may have replaced this one already.
  if (world.hub.serverPid() === pid) spawnSync('prlimit', [`--pid=${pid}`, '--fsize=unlimited:']);
  expect(await bob.bodies(10)).toEqual(numbered(10));
});

withFileLimits(
  'while neither relay can write to its disk mail waits, and then it arrives once (needs prlimit)',
  async () => {
    const world = await ownWorld();
    const { a, b, alice, bob } = await world.team().pair();
    const limitFiles = ({ relay }, bytes) =>
      execFileSync('prlimit', [`--pid=${relay.process.pid}`, `--fsize=${bytes}:`]);
    const bodies = numbered(30);
    dropAll(alice, 'bob', bodies.slice(0, 10));
    await bob.receives(10);
    for (const host of [a, b]) limitFiles(host, 10);
    dropAll(alice, 'bob', bodies.slice(10));
    await a.relay.logged(/Cannot write the journal/);
    limitFiles(a, 'unlimited');
    await b.relay.logged(/Cannot write the journal/);
    expect(bob.inbox()).toHaveLength(10);
    limitFiles(b, 'unlimited');
    expect(await bob.bodies(30)).toEqual(bodies);
    await until('all in sent/', () => alice.list('sent').length === 30);
  },
);

test('a board that is nearly full takes no new tasks, and finishes those that it has', async () => {
  const world = await ownWorld({ storage: { boardBytes: 1024 * 1024 } });
  const { tasks } = await world.team().client('ci');
  const add = () =>
    tasks.create({ subject: 's', description: 'x'.repeat(50_000) }).then(
      () => undefined,
      (error) => error,
    );
  expect(await until('a refusal', add)).toMatchObject({
    code: 'exhausted',
    message: expect.stringContaining('storage.boardBytes'),
  });
  expect(await tasks.complete(await tasks.claim(), { result: 'done' })).toMatchObject({
    status: 'completed',
  });
});
