import { mkdirSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ClassicLevel } from 'classic-level';
import { expect, test } from 'vitest';
import { HostHome } from '../../dist/config/host-home.js';
import { JournalOpener } from '../../dist/relay/journal/journal-opener.js';
import { salvage } from '../../dist/relay/journal/salvage.js';
import { crashAtRename } from '../crash-points/seamed-relay.js';
import { ownWorld, sharedWorld } from '../support/hooks.js';
import { numbered, until } from '../support/wait.js';

const world = sharedWorld();
const journalOf = ({ home }) => join(home, 'journal');
const filesIn = (folder) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'hex')]));

async function isRefused(host, damage): Promise<void> {
  const { code, stderr } = await host.spawn(['relay']).ended;
  expect([code === 0, stderr]).toEqual([false, expect.stringMatching(damage)]);
  expect(stderr).toContain('postrider doctor --repair');
}

async function repair(host) {
  const { code, stdout } = await host.run(['doctor', '--repair']);
  expect(code, stdout).toBe(0);
  return stdout;
}

test('a journal without CURRENT is named and kept, and its repair sends all the mail that only it had', async () => {
  const own = await ownWorld();
  const { a, b, alice, bob } = await own.team().pair();
  await b.relay.stop();
  const bodies = numbered(300);
  await alice.has('sent', bodies.map((body) => alice.drop({ to: 'bob', body })).at(-1));
  await a.relay.stop();
  await own.hub.child.stop();
  own.hub.wipeStore();
  await own.hub.start();

  rmSync(join(journalOf(a), 'CURRENT'));
  const damaged = filesIn(journalOf(a));
  await isRefused(a, /CURRENT is missing/);
  expect((await a.run(['doctor'])).stdout).toMatch(/FAULT +journal .*CURRENT is missing/);
  const [, kept] = /all of its records, and the damaged files are in (\S+)/.exec(await repair(a));
  expect(filesIn(kept)).toEqual(damaged);
  await Promise.all([a.startRelay(), b.startRelay()]);
  expect(await bob.bodies(300)).toEqual(bodies);
}, 120_000);

test('after a journal is deleted, the inbox and the receipts keep mail from coming twice', async () => {
  const team = world.team();
  const [b, lead] = [await team.host('b', ['bob']), await team.client('lead')];
  const bob = b.mailbox('bob');
  const send = (body) => lead.send({ to: 'bob', body });
  const bodies = numbered(5);
  const ids = [];
  for (const body of bodies) ids.push((await send(body)).id);
  // It dies before it has given any receipt.
  await b.spawn(['relay'], crashAtRename('after:inbox/new')).ended;
  const delivered = bob.inbox().length;
  expect(delivered).toBeGreaterThan(0);
  rmSync(journalOf(b), { recursive: true });

  await isRefused(b, /is missing/);
  expect(await repair(b)).toContain(`show ${delivered} delivered message`);
  await b.startRelay();
  await send('last');
  expect(await bob.bodies(6)).toEqual([...bodies, 'last']);
  bob.consume(bob.list('inbox/new')[0]);
  expect((await lead.status(ids[0], { waitFor: 'taken' })).deliveries).toMatchObject([{ state: 'taken' }]);
});

test('a cut table is named, and the receipts stop a message that its sender sends again', async () => {
  const { a, b, alice, bob } = await world.team().pair();
  await b.relay.stop();
  await alice.has('sent', alice.drop({ to: 'bob', body: 'once' }));
  await a.relay.stop();
  await b.startRelay();
  const [{ id }] = await bob.receives(1);
  bob.consume(bob.list('inbox/new')[0]);
  await world.client({ token: a.token }).status(id, { waitFor: 'taken' });
  await b.relay.stop();
  // An opening moves the log into a table.
  await (await b.startRelay()).stop();
  for (const name of readdirSync(journalOf(b)).filter((one) => one.endsWith('.ldb')))
    truncateSync(join(journalOf(b), name), 20);
  await isRefused(b, /\.ldb has 20 of its \d+ bytes/);
  expect(await repair(b)).toMatch(
    /that could be read[^]*show 1 delivered message[^]*can neither send it again/,
  );

  // As if the sender had never heard that the hub has it.
  const sender = new ClassicLevel(journalOf(a));
  for await (const [key, letter] of sender.iterator())
    if (letter.includes(id) && key.includes('/letter/'))
      await sender.put(key, letter.replace('"stored"', '"queued"'));
  await sender.close();
  alice.drop({ to: 'bob', body: 'next' });
  await Promise.all([a.startRelay(), b.startRelay()]);
  expect(await bob.bodies(1)).toEqual(['next']);
});

test('a journal that is deleted under a running relay is written again, and nothing is lost or doubled', async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  const [alice, bob] = [a.mailbox('alice'), b.mailbox('bob')];
  await Promise.all([a.startRelay(), b.startRelay()]);
  const bodies = numbered(400);
  for (const body of bodies) alice.drop({ to: 'bob', body });
  await until('the first', () => bob.list('inbox/new').length > 0, { everyMs: 1 });
  for (const host of [a, b]) rmSync(journalOf(host), { recursive: true, maxRetries: 5 });
  await Promise.all([a, b].map(({ relay }) => relay.logged(/written again whole/)));
  alice.drop({ to: 'bob', body: 'last' });
  expect(await bob.bodies(401)).toEqual([...bodies, 'last']);
});

test('a record that cannot be read stops the relay by name, until a repair has left it out', async () => {
  const a = await world.team().host('a', ['alice']);
  await (await a.startRelay()).stop();
  const database = new ClassicLevel(journalOf(a));
  await database.put(`${a.membership.team}/letter/0000000000000001`, '{"key":"00');
  await database.close();
  await isRefused(a, /a record cannot be read/);
  await repair(a);
  await a.startRelay();
  await a.untilTeamIsHealthy();
});

test('no relay starts on a half-done repair, and its end keeps the files of mail that has no record', async () => {
  const a = await world.team().host('a', ['alice']);
  await (await a.startRelay()).stop();
  const orphan = join(a.home, 'attachments', a.membership.team, 'outgoing/some-id');
  mkdirSync(orphan, { recursive: true });
  writeFileSync(join(orphan, 'report'), 'the only copy');
  rmSync(journalOf(a), { recursive: true });
  await salvage(new JournalOpener(new HostHome(a.home)));

  await isRefused(a, /its repair has not finished/);
  expect((await a.run(['doctor'])).stdout).toMatch(/FAULT +journal .*its repair has not finished/);
  const [, kept] = /are now in (\S+journal\.damaged-\S+): some-id/.exec(await repair(a));
  await a.startRelay();
  expect(readFileSync(join(kept, 'some-id/report'), 'utf8')).toBe('the only copy');
});

test('damaged caches and locks are made again', async () => {
  const { team, a, alice, bob } = await world.team().pair();
  await a.untilTeamIsHealthy();
  await a.relay.stop();
  const caches = ['rosters', 'reports', 'runs'].map((folder) => join(a.home, folder, `${team.name}.json`));
  for (const path of caches) writeFileSync(path, '{"version":1,"te\0\0');
  for (const lock of ['locks/relay', `rosters/locks/${team.name}.json`])
    writeFileSync(join(a.home, lock, 'CURRENT'), '\0');
  await a.startRelay();
  alice.drop({ to: 'bob', body: 'hello' });
  expect(await bob.bodies(1)).toEqual(['hello']);
  for (const path of caches) expect(JSON.parse(readFileSync(path, 'utf8'))).toMatchObject({ version: 1 });
});
