import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { startProxy } from '../support/proxy.js';
import { numbered, until } from '../support/wait.js';

const world = sharedWorld();
const LONG = { timeoutMs: 80_000, everyMs: 100 };
const SETBACK = /The hub is away|Starting a reader afresh|Mail must wait/;
const padded = (count, size) => numbered(count).map((body) => body.padEnd(size));

async function behindLink(host, rates) {
  const proxy = await startProxy(world, world.hub.addresses.nats);
  proxy.limit(rates);
  await host.reachNatsAt(proxy.address);
  return proxy;
}

test("a backlog crosses a slow link once, in order, and other pairs' small messages do not wait for it", async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice', 'ann']), await team.host('b', ['bob', 'carol'])];
  const [alice, ann, bodies] = [a.mailbox('alice'), a.mailbox('ann'), padded(40, 15_000)];
  await a.startRelay();
  for (const name of bodies.map((body) => alice.drop({ to: 'bob', body }))) await alice.has('sent', name);
  for (const body of ['one', 'two']) await ann.has('sent', ann.drop({ to: 'bob', body }));
  await (await team.client('ci')).send({ to: 'carol', body: 'small' });

  const proxy = await behindLink(b, { down: 30_000 });
  await b.startRelay();
  await b.mailbox('carol').receives(1, LONG);
  expect(b.mailbox('bob').list('inbox/new').length).toBeLessThan(20);
  const inbox = await b.mailbox('bob').receives(42, LONG);
  const from = (sender) => inbox.filter((one) => one.from === sender).map(({ body }) => body);
  expect([from('alice'), from('ann')]).toEqual([bodies, ['one', 'two']]);
  expect(inbox.findIndex(({ body }) => body === 'two')).toBeLessThan(30);
  expect(proxy.bytesDown).toBeLessThan(1.2 * 40 * 15_000);
  expect(b.relay.stderr).not.toMatch(SETBACK);
});

test('a record that takes longer than every time-out still crosses once, down or up', async () => {
  const team = world.team();
  const [a, b, c] = [
    await team.host('a', ['alice']),
    await team.host('b', ['bob']),
    await team.host('c', ['carol']),
  ];
  const [ci, body] = [await team.client('ci'), 'x'.repeat(400_000)];
  await ci.send({ to: 'bob', body });
  a.mailbox('alice').drop({ to: 'carol', body });
  const [up, down] = [await behindLink(a, { up: 16_000 }), await behindLink(b, { down: 16_000 })];
  await Promise.all([a, b, c].map((host) => host.startRelay()));
  expect(await b.mailbox('bob').bodies(1, LONG)).toEqual([body]);
  expect(await c.mailbox('carol').bodies(1, LONG)).toEqual([body]);
  await a.mailbox('alice').has('sent', '000001.json');
  expect(a.relay.stderr + b.relay.stderr).not.toMatch(SETBACK);
  expect(Math.max(up.bytesUp, down.bytesDown)).toBeLessThan(1.1 * body.length);
});

test("a slow uplink carries a backlog, a large body and an attachment once, and lets another pair's message in between", async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice', 'amy', 'ada', 'ann']), await team.host('b', ['bob'])];
  const [bodies, large, file] = [padded(20, 15_000), 'x'.repeat(600_000), randomBytes(300_000)];
  const alice = a.mailbox('alice');
  for (const body of bodies) alice.drop({ to: 'bob', body });
  a.mailbox('amy').drop({ to: 'bob', body: large });
  writeFileSync(a.mailbox('ada').path('data.bin'), file);
  a.mailbox('ada').drop({ to: 'bob', body: 'file', attachments: [a.mailbox('ada').path('data.bin')] });
  const proxy = await behindLink(a, { up: 60_000 });
  await Promise.all([a.startRelay(), b.startRelay()]);
  await until('the uploads to be under way', () => proxy.bytesUp > 100_000);
  a.mailbox('ann').drop({ to: 'bob', body: 'small' });
  await b.mailbox('bob').finds(({ from }) => from === 'ann');
  expect(proxy.bytesUp).toBeLessThan(900_000);

  const inbox = await b.mailbox('bob').receives(23, LONG);
  const from = (sender) => inbox.filter((one) => one.from === sender).map(({ body }) => body);
  expect([from('alice'), from('amy')]).toEqual([bodies, [large]]);
  const saved = readdirSync(b.mailbox('bob').folder, { recursive: true }).find((path) =>
    path.endsWith('data.bin'),
  );
  expect(readFileSync(b.mailbox('bob').path(saved)).equals(file)).toBe(true);
  expect(proxy.bytesUp).toBeLessThan(1.1 * 1_200_000);
  expect(a.relay.stderr).not.toMatch(SETBACK);
});
