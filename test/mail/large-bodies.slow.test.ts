import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ownWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { startProxy } from '../support/proxy.js';
import { collect, firstOf, numbered, until } from '../support/wait.js';

const MIB = 2 ** 20;
const untilEmpty = ({ state }, stream) =>
  until(`an empty ${stream}`, async () => (await state(stream)).messages === 0, { everyMs: 100 });

test('a large message to many is stored once, crosses each link once, and stays until the last has it', async () => {
  const world = await ownWorld();
  const team = world.team();
  const crowd = numbered(12, 'agent');
  const [a, b, late] = [
    await team.host('a', ['alice', 'ann']),
    await team.host('b', crowd),
    await team.client('late'),
  ];
  const [ci, store] = [await team.client('ci'), await storeOf(world, team)];
  const [up, down] = [
    await startProxy(world, world.hub.addresses.nats),
    await startProxy(world, world.hub.addresses.nats),
  ];
  await Promise.all([a.reachNatsAt(up.address), b.reachNatsAt(down.address)]);
  const bodies = ['relayed'.padEnd(MIB), 'middling'.padEnd(200_000), 'sent'.padEnd(MIB)];
  const bytes = 2 * MIB + 200_000;
  await a.startRelay();
  for (const body of bodies.slice(0, 2))
    await a.mailbox('alice').has('sent', a.mailbox('alice').drop({ to: [...crowd, 'ann', 'late'], body }));
  await ci.send({ to: [...crowd, 'late'], body: bodies[2] });
  expect((await store.state('OBJ_blobs')).bytes + (await store.state('MAIL')).bytes).toBeLessThan(
    1.05 * bytes,
  );
  expect(up.bytesUp).toBeLessThan(1.1 * (bytes - MIB));

  await b.startRelay();
  for (const agent of crowd) expect((await b.mailbox(agent).bodies(3)).sort()).toEqual(bodies.toSorted());
  expect(down.bytesDown).toBeLessThan(1.5 * bytes);
  await a.relay.stop();
  await until('the hub to drop their copies', async () => (await store.state('MAIL')).messages === 3);
  const messages = await collect(late.receive({ follow: false }));
  expect(messages.map(({ body }) => body)).toEqual(bodies);
  for (const message of messages) await message.ack();
  await untilEmpty(store, 'OBJ_blobs');
});

test('large answers need no room of their own, and give theirs back', async () => {
  const world = await ownWorld({ storage: { blobBytes: 3 * MIB, mailBytes: 2 * MIB } });
  const team = world.team();
  const [{ alice }, lead, store] = [await team.pair(), await team.client('lead'), await storeOf(world, team)];
  const body = 'x'.repeat(900_000);
  const answer = lead.ask({ to: 'alice', body: 'Well?' });
  const [question] = await alice.receives(1);
  alice.drop({ to: 'lead', body, replyTo: question.id });
  expect((await answer).body).toBe(body);
  expect((await store.state('OBJ_blobs')).bytes).toBeLessThan(MIB);
  for (let count = 0; count < 2; count++) await lead.send({ to: 'lead', body });
  for await (const message of lead.receive({ follow: false })) await message.ack();
  await untilEmpty(store, 'MAIL');
  await untilEmpty(store, 'OBJ_blobs');
  await lead.send({ to: 'alice', body: 'x'.repeat(2.5 * MIB) });
  await alice.receives(2);
});

test('a returned message that cannot be read back holds up no clean-up, and is a problem', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [lead, store] = [await team.client('lead'), await storeOf(world, team)];
  const folder = join(world.hub.home, 'hub/returns', team.name);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'cut.json'), '{"version":1,"to":');
  const file = join(world.folder, 'notes.txt');
  writeFileSync(file, 'notes');
  await lead.send({ to: 'lead', body: 'x'.repeat(MIB), attachments: [file] });
  await (await firstOf(lead.receive())).ack();
  await untilEmpty(store, 'MAIL');
  await untilEmpty(store, 'OBJ_blobs');
  const isNamed = async () =>
    (await lead.teamStatus()).problems.some(({ text }) => text.includes('cut.json'));
  await until('the problem', isNamed, { everyMs: 250 });
});

test('mail that waits behind a refused message gives up the room that this one needs', async () => {
  const world = await ownWorld({ storage: { mailBytes: MIB } });
  const team = world.team();
  const [a, b, lead] = [
    await team.host('a', ['alice']),
    await team.host('b', ['bob']),
    await team.client('lead'),
  ];
  const [alice, store] = [a.mailbox('alice'), await storeOf(world, team)];
  const bodies = numbered(3).map((body) => body.padEnd(400_000));
  await a.startRelay();
  for (const body of bodies.slice(0, 2)) await alice.has('sent', alice.drop({ to: 'bob', body }));
  // As if the first had been refused and the second stored. The third then takes the first one's room.
  await store.manager.streams.deleteMessage('MAIL', (await store.state('MAIL')).first_seq);
  await alice.has('sent', alice.drop({ to: 'bob', body: bodies[2] }));
  await b.startRelay();
  expect(await b.mailbox('bob').bodies(3, { timeoutMs: 70_000 })).toEqual(bodies);
  await until('a healthy team', async () => (await lead.teamStatus()).healthy, { everyMs: 250 });
});

test('a sender checks that large mail still waits without fetching it, also after a restart', async () => {
  const world = await ownWorld();
  const team = world.team();
  const crowd = numbered(10, 'agent');
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', crowd)];
  const [alice, store] = [a.mailbox('alice'), await storeOf(world, team)];
  const proxy = await startProxy(world, world.hub.addresses.nats);
  await a.reachNatsAt(proxy.address);
  await a.startRelay();
  for (const to of crowd) await alice.has('sent', alice.drop({ to, body: to.padEnd(400_000) }));
  await a.relay.stop();
  await store.manager.streams.purge('MAIL', { filter: 'mail.agent9.>' });
  await a.startRelay();
  await until('the lost one to be sent again', async () => (await store.state('MAIL')).messages === 10);
  expect(proxy.bytesDown).toBeLessThan(100_000);
  await b.startRelay();
  for (const to of crowd) expect(await b.mailbox(to).bodies(1)).toEqual([to.padEnd(400_000)]);
});
