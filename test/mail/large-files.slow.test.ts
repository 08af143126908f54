import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ownWorld } from '../support/hooks.js';
import { until } from '../support/wait.js';

test('a large message outlasts a kill in files of its own, which go once it is delivered or returned', async () => {
  const world = await ownWorld({ limits: { unknownNameGrace: '100ms' } });
  const { team, a, alice, bob } = await world.team().pair();
  const body = 'é😀"\\\n'.repeat(300_000);
  const data = Array.from({ length: 150_000 }, (_, id) => ({ id }));
  const folder = join(a.home, 'attachments', team.name, 'outgoing');
  const kept = () => (existsSync(folder) ? readdirSync(folder) : []);
  await world.hub.child.stop();
  const text = JSON.stringify({ to: ['bob', 'nobody'], body, data });
  const name = alice.drop(text);
  await until("the relay's own copy", () => kept().length === 1);
  await a.relay.stop('SIGKILL');
  await Promise.all([world.hub.start(), a.startRelay()]);

  await alice.failure(name);
  expect(alice.read('failed', name) === text).toBe(true);
  const got = await bob.receives(1);
  expect(
    got.map((message) => [message.body === body, JSON.stringify(message.data) === JSON.stringify(data)]),
  ).toEqual([[true, true]]);
  await until('the copy to go', () => kept().length === 0);

  const deep = `{"to":"bob","body":"","data":${'['.repeat(3e6)}${']'.repeat(3e6)}}`;
  expect(await alice.failure(alice.drop(deep))).toContain('limits.jsonDepth');
});
