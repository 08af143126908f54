import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ownWorld } from '../support/hooks.js';
import { connectAsHost, publishAs, storeOf } from '../support/outside-nats.js';
import { collect, firstOf, until } from '../support/wait.js';

test("a copy of a stopped hub's home, restored at another path, has its mail, tasks, members and revocations", async () => {
  const world = await ownWorld();
  const { hub } = world;
  const { team, b, alice, bob } = await world.team().pair();
  const [lead, ci, gone] = [await team.client('lead'), await team.client('ci'), await team.host('gone')];
  await hub.admin().revoke(team.name, { name: 'gone', keepNames: false });
  const file = join(world.folder, 'notes.txt');
  writeFileSync(file, 'attached');
  await lead.send({ to: 'ci', body: 'unread', attachments: [file] });
  await lead.tasks.create({ subject: 'held' });
  const task = await ci.tasks.claim({ ttlMs: 3_600_000 });
  await b.relay.stop();
  await alice.has('sent', alice.drop({ to: 'bob', body: 'in the backup' }));

  await hub.child.stop();
  const backup = join(world.folder, 'else where', 'home');
  cpSync(hub.home, backup, { recursive: true });

  // Life goes on after the backup: one message is delivered, and another waits on the hub.
  await hub.start();
  await b.startRelay();
  await bob.bodies(1);
  bob.consume(bob.list('inbox/new')[0]);
  await b.relay.stop();
  await alice.has('sent', alice.drop({ to: 'bob', body: 'after the backup' }));
  await hub.child.stop();
  rmSync(hub.home, { recursive: true });

  hub.home = hub.env.POSTRIDER_HOME = backup;
  await hub.start();
  await b.startRelay();
  alice.drop({ to: 'bob', body: 'after the restore' });
  expect(await bob.bodies(2)).toEqual(['after the backup', 'after the restore']);
  const { body, attachments } = await firstOf(ci.receive());
  await ci.download(attachments[0], join(world.folder, 'copy.txt'));
  expect([body, readFileSync(join(world.folder, 'copy.txt'), 'utf8')]).toEqual(['unread', 'attached']);
  expect(await ci.tasks.complete(task)).toMatchObject({ status: 'completed' });
  await expect(connectAsHost(world, gone, { reconnect: false })).rejects.toThrow('Authorization');
  expect(await hub.run(['token', 'new'])).toMatchObject({ code: 0 });
}, 120_000);

test('every file of a home has a version, and whatever is newer is refused by name and left as it is', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [a, m] = [await team.host('a', ['alice']), await team.host('m')];
  const [lead, { nats, manager }] = [await team.client('lead'), await storeOf(world, team)];

  const asM = await connectAsHost(world, m);
  for (const [to, version] of [
    ['alice', 2],
    ['alice', 1],
    ['lead', 2],
  ])
    await publishAs(asM, m, { to, from: 'm-cli', content: { body: `version ${version}` }, version });
  await a.startRelay();
  expect(await a.mailbox('alice').bodies(1)).toEqual(['version 1']);
  await a.relay.logged(/format version 2/);
  expect(await collect(lead.receive({ follow: false }))).toEqual([]);
  // The hub has tidied past the newer ones once it has removed the delivered one between them.
  const kept = async () => (await manager.streams.info('MAIL')).state;
  await until('the delivered one to go', async () => (await kept()).messages < 3);
  expect(await kept()).toMatchObject({ messages: 2, first_seq: 1, last_seq: 3 });

  const entry = '{"version":3,"id":1,"status":"pending","queue":"tasks"}';
  await nats.jetstream().publish('$KV.board.task.1', entry);
  const newer = { code: 'unsupported', message: expect.stringContaining('Task 1 has format version 3') };
  for (const call of ['get', 'cancel', 'delete'])
    await expect(lead.tasks[call](1)).rejects.toMatchObject(newer);
  expect(await lead.tasks.claim()).toBeUndefined();
  expect(await lead.tasks.create({ subject: 'next' })).toMatchObject({ id: 2 });
  expect((await manager.streams.getMessage('KV_board', { last_by_subj: '$KV.board.task.1' })).string()).toBe(
    entry,
  );

  await Promise.all([a.relay.stop(), world.hub.child.stop()]);
  async function refuses(home, command, name, text): Promise<void> {
    const path = join(home.home, name);
    const original = readFileSync(path, 'utf8');
    text ??= JSON.stringify({
      ...JSON.parse(original),
      version: JSON.parse(original).version + 1,
      later: true,
    });
    writeFileSync(path, text);
    const refusal = { code: 1, stderr: expect.stringContaining(`${path} has format version 2`) };
    expect(await home.spawn([command]).ended, name).toMatchObject(refusal);
    expect(readFileSync(path, 'utf8'), name).toBe(text);
    writeFileSync(path, original);
  }
  const filesIn = ({ home }, folder) =>
    readdirSync(join(home, folder)).flatMap((name) => (name.endsWith('.json') ? join(folder, name) : []));
  const [ofHost, ofHub] = [[...filesIn(a, '.'), ...filesIn(a, 'rosters')], filesIn(world.hub, 'hub')];
  expect([...ofHost, ...ofHub]).toEqual(
    expect.arrayContaining(['host.json', 'mounts.json', 'hub/teams.json']),
  );
  for (const name of ofHost) await refuses(a, 'relay', name);
  for (const name of ofHub) await refuses(world.hub, 'hub', name);
  a.configure({});
  for (const text of ['{"version":2,"later":true}', '{"Version":"2"}'])
    await refuses(a, 'relay', 'config.json', text);
}, 120_000);
