import { expect, test } from 'vitest';
import { ownWorld } from '../support/hooks.js';
import { collect, until } from '../support/wait.js';
import { McpSession, peerLines } from './mcp-client.js';

test('with the hub away a server starts and says so, and then recovers with its mail and its task', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [host, alice] = [await team.host('a'), await team.client('alice')];
  host.configure({ client: { timeout: '1s' } });
  const bob = await McpSession.start(host, ['--as', 'bob']);
  const untilBack = (session) => until('the hub', async () => !(await session.result('team')).isError);
  await untilBack(bob);
  await alice.tasks.create({ subject: 'Work' });
  await bob.call('task_claim');
  await alice.send({ to: 'bob', body: 'before' });

  await world.hub.crash();
  const late = await McpSession.start(host, ['--as', 'late']);
  expect((await late.client.listTools()).tools).toHaveLength(9);
  const message = { to: 'alice', body: 'during' };
  const refusals = [late.refusal('team'), bob.refusal('read_mail'), bob.refusal('send', message)];
  for (const text of await Promise.all(refusals)) expect(text).toMatch(/^The hub is away/);

  await world.hub.start();
  await until('late to join unasked', async () => (await alice.agents()).some(({ name }) => name === 'late'));
  await untilBack(bob);
  await bob.call('send', message);
  expect(await collect(alice.receive({ follow: false }))).toMatchObject([{ from: 'bob', body: 'during' }]);
  expect(peerLines(await bob.call('read_mail'))).toEqual(['before']);
  expect(await bob.call('task_finish', { id: 1, result: 'Done' })).toBe('Task 1 is completed.');
});
