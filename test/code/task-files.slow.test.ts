// Tasks with code in Claude Code's task files, with a stand-in for the client.
import { expect, test } from 'vitest';
import { claudePair } from '../support/claude-stand-in.js';
import { ownWorld } from '../support/hooks.js';
import { repositoryWith } from './support.js';

test('no agent completes a task with code from its file, and a wipe does not queue it without its code', async () => {
  const world = await ownWorld();
  const team = world.team();
  const { lead, bob } = await claudePair(team);
  const { tasks } = await team.client('ci', { timeoutMs: 60_000 });
  await tasks.create({ subject: 'Test', codeFrom: repositoryWith({}) });
  await Promise.all([lead.sees(1), bob.sees(1)]);
  await bob.host.relay.stop();
  lead.updateTask(1, { status: 'completed' });
  await Promise.all([lead.gets('it comes with code'), lead.sees(1, { status: 'pending', owner: 'tasks' })]);

  await world.hub.crash();
  world.hub.wipeStore();
  await world.hub.start();
  await lead.gets('its code was lost');
  expect([await tasks.get(1), await tasks.claim()]).toMatchObject([
    { subject: 'Test', queue: '' },
    undefined,
  ]);
});
