import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { connectAsHost, publishAs, storeOf } from '../support/outside-nats.js';
import { collect, numbered, until } from '../support/wait.js';

const world = sharedWorld();

test('a stream that is to end does not take a pull that comes back empty for the end of the mail', async (context) => {
  const team = world.team();
  const [ci, { nats, readers }] = [await team.client('ci'), await storeOf(world, team)];
  context.skip(nats.info.version.startsWith('2.10.'), 'That server cannot pause a consumer');
  const bodies = numbered(40);
  for (const body of bodies) await ci.send({ to: 'ci', body: body.padEnd(400_000) });
  const stream = ci.receive({ follow: false });
  const { value: first } = await stream.next();
  // Like a server that is too busy, a paused consumer lets pulls expire while it has mail.
  const [{ name }] = await readers();
  const pause = JSON.stringify({ pause_until: new Date(Date.now() + 4000).toISOString() });
  expect((await nats.request(`$JS.API.CONSUMER.PAUSE.MAIL.${name}`, pause)).json().paused).toBe(true);
  expect([first, ...(await collect(stream))].map(({ body }) => body.trim())).toEqual(bodies);
});

test('a record that readers pass over is a problem for as long as it is there', async () => {
  const team = world.team();
  const [a, ci, { manager }] = [await team.host('a'), await team.client('ci'), await storeOf(world, team)];
  await publishAs(await connectAsHost(world, a), a, {
    to: 'ci',
    from: 'a-cli',
    content: { body: 'newer' },
    version: 2,
  });
  expect(await collect(ci.receive({ follow: false }))).toEqual([]);
  const problem = async () =>
    (await ci.teamStatus()).problems.find(({ code }) => code === 'record_unreadable');
  expect(await until('the problem', problem, { everyMs: 250 })).toMatchObject({
    subject: 'ci',
    text: expect.stringContaining('from host a for ci'),
  });
  await manager.streams.purge('MAIL');
  await until('its end', async () => !(await problem()), { everyMs: 250 });
});

test('a hub that has no room for another reader says so, and is not taken to be away', async (context) => {
  const team = world.team();
  const [ci, { nats, manager }] = [await team.client('ci'), await storeOf(world, team)];
  context.skip(nats.info.version.startsWith('2.10.'), 'That server cannot change this limit');
  await ci.agents();
  const { config, state } = await until("the queue's reader", async () => {
    const info = await manager.streams.info('MAIL');
    return info.state.consumer_count > 0 && info;
  });
  await manager.streams.update('MAIL', { ...config, max_consumers: state.consumer_count });
  await expect(collect(ci.receive({ follow: false }))).rejects.toMatchObject({
    code: 'exhausted',
    reason: 'too_many_readers',
  });
});
