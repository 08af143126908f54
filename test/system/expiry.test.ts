import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { until } from '../support/wait.js';

const world = sharedWorld({ limits: { mailKeep: '3s' } });

test('mail that nobody fetches returns to its sender, leaves the hub, and holds up no later mail', async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  const alice = a.mailbox('alice');
  await a.startRelay();
  const name = alice.drop({ to: 'bob', body: 'too early' });
  const sender = world.client({ token: a.token });
  const { id } = await sender.send({ to: 'bob', body: 'also too early' });

  expect(await alice.failure(name)).toContain('It waited 3s for "bob" and expired');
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
