// What a mount leaves as the client wrote it, and teammates under names that a team cannot have.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { claudeHost, claudePair } from '../../support/claude-stand-in.js';
import { sharedWorld } from '../../support/hooks.js';
import { until, untilTask } from '../../support/wait.js';

const world = sharedWorld();
const spawn = (lead, name) =>
  lead.editConfig((config) => ({ ...config, members: [...config.members, { name, backendType: 'tmux' }] }));

test('mounting changes no task file, and no host shows an owner that nobody named', async () => {
  const team = world.team();
  function before(client) {
    client.createTask('Done by nobody', { status: 'completed' });
    client.createTask('Started by nobody', { status: 'in_progress' });
    client.createTask('Done by a runner', { status: 'completed', owner: 'ci/x' });
    client.createTask('Done by one who has left', { status: 'completed', owner: 'Old Hand' });
    client.createTask(' A subject\nof two lines');
  }
  const [lead, bob] = [
    await claudeHost(team, 'a', 'team-lead', { before }),
    await claudeHost(team, 'b', 'bob'),
  ];
  const texts = () => [1, 2, 3, 4, 5].map((id) => readFileSync(lead.taskPath(id), 'utf8'));
  const written = texts();
  await Promise.all([lead.host.startRelay(), bob.host.startRelay()]);
  await Promise.all([bob.sees(4, { status: 'completed' }), bob.sees(5)]);
  await lead.sees(bob.createTask('Behind all that'));
  expect(texts()).toEqual(written);
  expect([1, 2, 3].map((id) => bob.task(id))).toEqual([1, 2, 3].map((id) => lead.task(id)));
  expect(lead.inbox()).toEqual([]);

  // The claim still counts: it has a holder on the board, and only somebody who has seen it can take it over.
  const { tasks } = await team.client('ci');
  expect(await tasks.get(2)).toMatchObject({ status: 'in_progress', owner: 'team-lead' });
  lead.updateTask(2, { status: 'pending' });
  await bob.sees(2, { status: 'pending', owner: undefined });
  await bob.host.relay.stop();
  lead.updateTask(2, { status: 'in_progress' });
  await untilTask(tasks, 2, { status: 'in_progress' });
  bob.updateTask(2, { status: 'in_progress' });
  await bob.host.startRelay();
  await Promise.all([bob.gets('It is not yours'), bob.sees(2, { owner: undefined })]);
  bob.updateTask(2, { owner: 'bob' });
  await lead.sees(2, { status: 'in_progress', owner: 'bob' });

  lead.deleteTasks(5);
  await until('the deletion', () => !bob.taskIds().includes(5));
});

test.each([
  ['Cart Tester', 'Cart-Tester'],
  ['qa.bot', 'qa-bot'],
  ['测试', '--'],
])('a local teammate named %s has an alias in the team, with its mail and its task', async (name, file) => {
  const { team, lead, bob } = await claudePair(world.team(), { version: 'old' });
  const { tasks } = await team.client('ci');
  const teammate = lead.as(name);
  spawn(lead, name);
  teammate.send('bob', 'Hello');
  const id = teammate.createTask('Test the cart', { status: 'in_progress', owner: name });
  const { from: alias } = await bob.gets('Hello');
  expect(alias).toMatch(/^[A-Za-z][\w-]*[^-]-[\da-f]{8}$/);
  await Promise.all([
    bob.lists(alias),
    bob.sees(id, { owner: alias }),
    untilTask(tasks, id, { owner: alias }),
  ]);

  teammate.send('bob', { type: 'shutdown_request', requestId: 'r', from: name });
  expect(JSON.parse((await bob.gets('shutdown_request')).text).from).toBe(alias);
  bob.send(alias, 'Welcome');
  bob.updateTask(id, { description: 'All of it' });
  await Promise.all([lead.as(file).gets('Welcome'), lead.sees(id, { description: 'All of it' })]);
  expect(lead.task(id)).toMatchObject({ status: 'in_progress', owner: name });
  expect(lead.members()).not.toContain(alias);
  expect(lead.inbox()).toEqual([]);
});
