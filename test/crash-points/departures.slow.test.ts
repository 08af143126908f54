// A crash, after which the recipient is no longer where it was.
import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { startProxy } from '../support/proxy.js';
import { crashAtRename } from './seamed-relay.js';

const world = sharedWorld({ limits: { unknownNameGrace: '300ms' } });

test('a delivery that was cut short in a folder that is gone for good does not block the agent in its next', async () => {
  const team = world.team();
  const [lead, b] = [await team.client('lead'), await team.host('b', ['bob'])];
  await lead.send({ to: 'bob', body: 'hi' });
  await b.spawn(['relay'], crashAtRename('before:inbox/new')).ended;
  rmSync(b.root, { recursive: true });
  const [bob] = await b.mount(['bob'], { folder: `${b.root}-new`, takeover: true });
  await b.startRelay();
  expect(await bob.bodies(1)).toEqual(['hi']);
});

test('a sender that never heard back learns of the delivery, though the recipient has left the team since', async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  const [alice, proxy] = [a.mailbox('alice'), await startProxy(world, world.hub.addresses.nats)];
  await a.reachNatsAt(proxy.address);
  await Promise.all([a.startRelay(), b.startRelay()]);
  await alice.has('sent', alice.drop({ to: 'bob', body: 'connected' }));
  proxy.loseReplies();
  const name = alice.drop({ to: 'bob', body: 'unanswered' });
  const [, { id }] = await b.mailbox('bob').receives(2);
  await a.relay.stop('SIGKILL');
  await world.client({ token: b.token }).status(id, { waitFor: 'delivered' });
  await b.run(['unmount', b.root]);
  await a.startRelay();
  await alice.has('sent', name);
  expect(alice.list('failed')).toEqual([]);
});
