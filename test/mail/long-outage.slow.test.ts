import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { HostHome } from '../../dist/config/host-home.js';
import { ownWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { numbered, until } from '../support/wait.js';

test('more mail and receipts than a relay keeps in memory outlast an outage and a crash, once and in order', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice', 'ann']), await team.host('b', ['bob', 'carol'])];
  await world.hub.child.stop();
  const [alice, bodies] = [a.mailbox('alice'), numbered(2600)];
  const recipientsOf = (index) => (index % 2 ? ['bob', 'ann'] : ['bob', 'carol', 'ann']);
  await a.startRelay();
  for (const [index, body] of bodies.entries()) alice.drop({ to: recipientsOf(index), body });
  const slow = { timeoutMs: 60_000, everyMs: 200 };
  expect(await a.mailbox('ann').bodies(2600, slow)).toEqual(bodies);
  await a.relay.stop('SIGKILL');
  await a.startRelay();
  const unsent = () =>
    new HostHome(a.home)
      .reportFile(team.name)
      .read()
      ?.agents.find(({ name }) => name === 'alice').unsent?.count;
  await until('all copies to be counted', () => unsent() === 3900, slow);

  await world.hub.start();
  await b.startRelay();
  expect(await b.mailbox('bob').bodies(2600, slow)).toEqual(bodies);
  expect(await b.mailbox('carol').bodies(1300, slow)).toEqual(bodies.filter((_, index) => index % 2 === 0));
  await until('all in sent/', () => readdirSync(alice.path('sent')).length === 2600, slow);
  expect([a.mailbox('ann').list('inbox/new').length, alice.list('failed')]).toEqual([2600, []]);

  const { manager } = await storeOf(world, team);
  const { state } = await manager.streams.info('RECEIPTS', { subjects_filter: 'receipt.a.*.ann.a' });
  const groups = new Set(
    a
      .mailbox('ann')
      .inbox()
      .map(({ id }) => id.slice(0, -3)),
  );
  expect(Object.keys(state.subjects).length).toBe(groups.size);
}, 180_000);
