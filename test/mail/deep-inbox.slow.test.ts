import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { numbered } from '../support/wait.js';

const world = sharedWorld();

test('mail is seen to be taken though more lies unread than the relay keeps in memory', async () => {
  const team = world.team();
  const [b, lead] = [await team.host('b', ['bob']), await team.client('lead')];
  const bob = b.mailbox('bob');
  await b.startRelay();
  for (const body of numbered(2600)) bob.drop({ to: 'bob', body });
  await bob.receives(2600, { timeoutMs: 80_000, everyMs: 500 });

  for (const body of ['before a restart', 'after it']) {
    const { id } = await lead.send({ to: 'bob', body });
    await lead.status(id, { waitFor: 'delivered' });
    if (body === 'after it') {
      await b.relay.stop();
      await b.startRelay();
    }
    bob.move(await bob.finds((message) => message.id === id), 'new', 'in_process');
    expect((await lead.status(id, { waitFor: 'taken' })).deliveries[0].state).toBe('taken');
  }
}, 150_000);
