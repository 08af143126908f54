import { existsSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ownWorld, sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { until } from '../support/wait.js';

const world = sharedWorld({ limits: { mailKeep: '6s' } });

test('mail that nobody fetches returns to its sender, leaves the hub, and holds up no later mail', async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  const alice = a.mailbox('alice');
  await a.startRelay();
  const name = alice.drop({ to: 'bob', body: 'too early' });
  const sender = world.client({ token: a.token });
  const { id } = await sender.send({ to: 'bob', body: 'also too early' });

  expect(await alice.failure(name)).toContain('It waited 6s for "bob" and expired');
  expect(await alice.receives(1)).toMatchObject([{ kind: 'notice', replyTo: id }]);
  expect((await sender.status(id)).deliveries).toMatchObject([
    { state: 'failed', reason: expect.stringContaining('expired') },
  ]);
  const store = await storeOf(world, team);
  await until('an empty store', async () => (await store.state('MAIL')).messages === 0);
  await b.startRelay();
  alice.drop({ to: 'bob', body: 'in time' });
  expect(await b.mailbox('bob').bodies(1)).toEqual(['in time']);
});

test('mail that was accepted too long ago comes back instead of being sent, since it could arrive twice', async () => {
  const team = world.team();
  const [a, ci] = [await team.host('a', ['alice']), await team.client('ci')];
  const [alice, folder] = [a.mailbox('alice'), `.postrider/accepted/${team.name}`];
  const yesterday = (Date.now() - 86_400_000).toString(36).padStart(9, '0');
  mkdirSync(alice.path(folder), { recursive: true });
  writeFileSync(alice.path(folder, `${yesterday}${'0'.repeat(14)}-00.old.json`), '{"to":"ci","body":"old"}');
  alice.drop({ to: 'ci', body: 'new' });
  await a.startRelay();
  expect(await alice.failure('old.json')).toContain('no receipt within 6s');
  expect((await ci.receive().next()).value.body).toBe('new');
});

test('returned mail that a full hub has no room for outlasts a crash of that hub', async () => {
  const own = await ownWorld({ limits: { unknownNameGrace: '0' }, storage: { mailBytes: 2 ** 20 } });
  const team = own.team();
  const [lead, b] = [await team.client('lead', { timeoutMs: 60_000 }), await team.host('b', ['bob'])];
  const ids = [];
  const sendOne = () =>
    lead.send({ to: 'bob', body: 'x'.repeat(20_000) }).then(
      ({ id }) => ids.push(id),
      () => 0,
    );
  await until('a full hub', async () => !(await sendOne()), { everyMs: 0 });
  // Nothing fits now, not even the first notice, and afterwards this takes the room of the last ones.
  await until(
    'no room at all',
    () =>
      lead.send({ to: 'hub-cli', body: 'x'.repeat(500) }).then(
        () => false,
        () => true,
      ),
    { everyMs: 0 },
  );
  await b.run(['unmount', b.root]);
  const waiting = join(own.hub.home, 'hub/returns', team.name);
  const { state } = await storeOf(own, team);
  await until(
    'the originals to go',
    async () => existsSync(waiting) && (await state('MAIL')).first_seq > ids.length,
  );
  expect(readdirSync(waiting)).not.toEqual([]);
  await own.hub.crash();
  await own.hub.start();
  const returned = [];
  for await (const notice of lead.receive()) {
    await notice.ack();
    if (returned.push(notice.replyTo) === ids.length) break;
  }
  expect(returned.sort()).toEqual(ids.sort());
});
