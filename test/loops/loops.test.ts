import { promisify } from 'node:util';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { expect, onTestFinished, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { collect, until } from '../support/wait.js';
import { circle, idsOf, loopsIn, triangleIn } from './support.js';

const world = sharedWorld();

test('a triangle is paused at its 50th reply, loses no mail, and goes on after postrider resume', async () => {
  const team = world.team();
  const clients = await triangleIn(team);
  const [ann, ben, cy] = clients;
  const root = await cy.send({ to: 'ann', body: 'Done.' });
  const replies = await circle(clients, root.id, 49);
  expect(await ben.threads.pausedAmong(replies)).toEqual(new Set());
  expect(await loopsIn(ann)).toEqual([]);

  replies.push(...(await circle(clients, replies.at(-1).id, 1)));
  expect(await ben.threads.pausedAmong(replies)).toEqual(idsOf(replies));
  const status = await world.hub.run(['status', '--team', team.name]);
  expect(status.stdout).toContain(`Thread ${root.id} looks like a loop among ann, ben, cy`);
  expect(status.stdout).toContain(`postrider resume ${root.id}`);

  replies.push(...(await circle(clients, replies.at(-1).id, 10)));
  const other = await ann.send({ to: 'ben', body: 'Something else' });
  const otherReply = await cy.send({ to: 'ben', body: 'About that', replyTo: other.id });
  const mail = (await Promise.all(clients.map((one) => collect(one.receive({ follow: false }))))).flat();
  expect(idsOf(mail)).toEqual(idsOf([root, ...replies, other, otherReply]));
  expect(await ben.threads.pausedAmong(mail)).toEqual(idsOf(replies));

  const resumed = await world.hub.run(['resume', replies[7].id, '--team', team.name]);
  expect(resumed).toMatchObject({ code: 0, stdout: `Resumed thread ${root.id} of ann, ben, cy.\n` });
  expect(await ben.threads.pausedAmong(mail)).toEqual(new Set());
  const more = await circle(clients, replies.at(-1).id, 49);
  expect(await loopsIn(ann)).toEqual([]);
  await circle(clients, more.at(-1).id, 1);
  expect(await loopsIn(ann)).toMatchObject([{ subject: root.id }]);
});

test('resume says when a thread is unknown or not paused, and a limited token may only ask', async () => {
  const team = world.team();
  const clients = await triangleIn(team);
  const [ann] = clients;
  const root = await ann.send({ to: 'ben', body: 'Done.' });
  const [first] = await circle(clients, root.id, 1);
  await expect(ann.threads.resume('nothing')).rejects.toMatchObject({ code: 'not_found' });
  await expect(ann.threads.resume('')).rejects.toMatchObject({ code: 'invalid' });
  await expect(ann.threads.resume(root.id)).rejects.toMatchObject({ code: 'wrong_state' });

  const replies = await circle(clients, first.id, 49);
  const reader = world.client({ token: await team.token('reader', { only: ['receive'] }) });
  expect(await reader.threads.pausedAmong(replies)).toEqual(idsOf(replies));
  await expect(reader.threads.resume(root.id)).rejects.toMatchObject({ code: 'denied' });
  const stranger = await world.team().client('ann');
  expect(await stranger.threads.pausedAmong(replies)).toEqual(new Set());
  expect(await ann.threads.resume(root.id)).toEqual({ thread: root.id, members: ['ann', 'ben', 'cy'] });
  await expect(ann.threads.resume(root.id)).rejects.toMatchObject({ code: 'wrong_state' });
});

test('mail that its host has not signed does not count', async () => {
  const team = world.team();
  const ann = await team.client('ann');
  await team.host('a', ['alice']);
  const { nats } = await storeOf(world, team);
  const idAt = (at) => `${'0'.repeat(20)}-${String(at).padStart(2, '0')}`;
  const copies = Array.from({ length: 60 }, (_, at) => ({
    ...{ id: idAt(at + 1), replyTo: idAt(at), from: 'alice', to: 'ann', kind: 'message', priority: 50 },
    ...{ createdAt: new Date().toISOString(), content: { body: 'Thanks!' } },
  }));
  nats.publish('local.a', JSON.stringify({ version: 1, copies }));
  await until('the record to be skipped', () => world.hub.child.stderr.includes('It is not signed by a'));
  expect(await loopsIn(ann)).toEqual([]);
});

test('a gateway that does not know these calls pauses nothing, and resume says to upgrade it', async () => {
  const old = new Server();
  onTestFinished(() => old.forceShutdown());
  const port = await promisify(old.bindAsync).call(old, '127.0.0.1:0', ServerCredentials.createInsecure());
  const ann = await world.team().client('ann', { address: `127.0.0.1:${port}` });
  expect(await ann.threads.pausedAmong([{ id: 'b', replyTo: 'a' }])).toEqual(new Set());
  await expect(ann.threads.resume('a')).rejects.toMatchObject({
    code: 'unsupported',
    message: expect.stringContaining('upgrade it'),
  });
});
