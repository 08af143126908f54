import { expect, test } from 'vitest';
import { ownWorld } from '../support/hooks.js';
import { reachOpenStreams } from '../support/open-streams.js';
import { storeOf } from '../support/outside-nats.js';

// From 2.15, nats-server allows a stream 1,000 consumers unless the stream says otherwise.
const COUNT = 1100;

test('over 1,000 open streams all get their mail, also in a store whose streams set no limit of their own', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [sender, client] = [await team.client('lead'), await team.client('ci')];
  await (await storeOf(world, team)).manager.streams.update('MAIL', { max_consumers: -1 });
  await world.hub.child.stop();
  await world.hub.start();
  const parts = { sender, client, store: await storeOf(world, team) };
  const { messages } = await reachOpenStreams(parts, { to: 'ci', kind: 'streams', count: COUNT });
  expect(messages.map(({ body }) => body)).toEqual(Array(COUNT).fill('to all'));
});
