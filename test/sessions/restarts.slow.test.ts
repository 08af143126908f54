import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { Child } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { firstOf, until, untilAgent } from '../support/wait.js';

const world = sharedWorld({ sessions: { keep: '1s' } });
const SHOP = { name: 'codex', client: 'codex', project: '/src/shop' };

async function hostAndLead() {
  const team = world.team();
  const { token } = await team.host('a');
  return { token, a: world.client({ token }), lead: await team.client('lead') };
}

async function sessionProcess(token) {
  const program = fileURLToPath(new URL('hold-session.js', import.meta.url));
  const child = new Child([program, JSON.stringify(SHOP)], { env: { POSTRIDER_TOKEN: token } });
  world.children.push(child);
  return { child, ...(await child.ready()) };
}

test('a session that was killed gets its name and mail back, and a numbered name goes only when it has neither', async () => {
  const { token, a, lead } = await hostAndLead();
  const killed = await sessionProcess(token);
  await lead.send({ to: killed.agent, body: 'still here' });
  await killed.child.stop('SIGKILL');
  const again = await a.openSession(SHOP);
  expect([again.agent, (await firstOf(again.client.receive())).body]).toEqual(['codex', 'still here']);

  const [open, withMail, unused] = [
    await a.openSession(SHOP),
    await a.openSession(SHOP),
    await a.openSession(SHOP),
  ];
  await lead.send({ to: withMail.agent, body: 'waiting' });
  for (const session of [again, withMail, unused]) await session.close();
  const names = async () => (await lead.agents()).flatMap(({ name, session }) => (session ? name : []));
  await until('a name to be dropped', async () => (await names()).length < 4, { everyMs: 100 });
  expect(await names()).toEqual(['codex', open.agent, withMail.agent]);
});

test('after a crash of the hub, a running session keeps its name and its report, and a dead one is replaced', async () => {
  const { token, a, lead } = await hostAndLead();
  const proxy = await startProxy(world, world.hub.addresses.grpc);
  const running = await world.client({ token, address: proxy.address }).openSession(SHOP);
  running.report({ state: 'idle' });
  const reading = firstOf(running.client.receive());
  const dead = await sessionProcess(token);
  await world.hub.crash();
  await dead.child.stop('SIGKILL');
  const release = proxy.hold();
  await world.hub.start();
  await lead.agents();

  // The new session asks first.
  const opening = a.openSession(SHOP);
  await untilAgent(lead, 'codex', ({ state }) => state === 'offline');
  release();
  expect([dead.agent, (await opening).agent]).toEqual(['codex-2', 'codex-2']);
  await untilAgent(lead, 'codex', ({ state }) => state === 'idle');
  await lead.send({ to: 'codex', body: 'after' });
  expect((await reading).body).toBe('after');
});

test('while the first hub is away, another gateway opens sessions under the names that are registered', async () => {
  const { token, a, lead } = await hostAndLead();
  await a.reserveName(SHOP);
  await lead.send({ to: 'codex', body: 'waiting' });
  const { address } = await world.hub.startGateway();
  // Only the hub's own process stops. Its nats-server stands in for the rest of a cluster.
  world.hub.child.process.kill('SIGSTOP');
  try {
    const further = world.client({ token, address, timeoutMs: 2000 });
    const session = await further.openSession(SHOP);
    expect([session.agent, (await firstOf(session.client.receive())).body]).toEqual(['codex', 'waiting']);
    const message = expect.stringContaining('Only the first hub');
    await expect(further.reserveName({ ...SHOP, name: 'other' })).rejects.toMatchObject({
      code: 'unreachable',
      message,
    });
  } finally {
    world.hub.child.process.kill('SIGCONT');
  }
});
