import { expect, test } from 'vitest';
import { machines, whyNoNamespaces } from '../support/namespaces.js';
import { Child } from '../support/processes.js';
import { numbered, until } from '../support/wait.js';

const obstacle = whyNoNamespaces();

test('a hub and two hosts on three machines lose and double nothing through a partition', async ({
  skip,
}) => {
  skip(obstacle !== undefined, obstacle);
  const [hub, a, b] = machines('hub', 'a', 'b');
  const server = hub.spawn(['hub', '--listen', '0.0.0.0']);
  await until('the hub', () => server.stdout.includes('\n') || server.hasEnded);
  expect(server.stdout).toContain('ready, with TLS');
  expect(server.stdout).toContain('Open TCP port 4723 to hosts and runners');
  expect(server.stdout).toContain('told to dial 10.77.1.1:4723, 10.77.2.1:4723');

  async function enrol(machine, name, agent) {
    const invited = await hub.run(['invite', name, '--team', 'demo']);
    expect(invited).toMatchObject({ code: 0, stderr: '' });
    // Until the partition heals, b has the gRPC port alone.
    if (machine === b) hub.space.drop('ip saddr 10.77.2.2 tcp dport 4722');
    expect(await machine.run(['join'], { input: invited.stdout })).toMatchObject({ code: 0 });
    expect(await machine.run(['mount', machine.home.root, '--agent', agent])).toMatchObject({ code: 0 });
    const relay = machine.spawn(['relay', '--json']);
    await relay.ready();
    return { relay, mailbox: machine.home.mailbox(agent) };
  }
  const [{ mailbox: alice }, { mailbox: bob, relay }] = await Promise.all([
    enrol(a, 'a', 'alice'),
    enrol(b, 'b', 'bob'),
  ]);
  const bodies = numbered(60);
  const exchange = (from, to) =>
    bodies
      .slice(from, to)
      .map((body) => [alice.drop({ to: 'bob', body }), bob.drop({ to: 'alice', body })][0]);
  exchange(0, 10);
  await Promise.all([alice.receives(10), bob.receives(10)]);

  exchange(10, 30);
  hub.space.drop('meta iifname wire2');
  hub.space.drop('meta oifname wire2');
  await alice.has('sent', exchange(30, 50).at(-1));
  await relay.logged(/The hub is away/);
  expect(Math.max(alice.inbox().length, bob.inbox().length)).toBeLessThanOrEqual(30);

  hub.space.heal();
  exchange(50, 60);
  expect(await Promise.all([alice.bodies(60), bob.bodies(60)])).toEqual([bodies, bodies]);
}, 180_000);

test("a loopback hub's token never crosses a wire in the clear, and works once the hub is opened", async ({
  skip,
}) => {
  skip(obstacle !== undefined, obstacle);
  const [hub, runner] = machines('hub', 'runner');
  const closed = hub.spawn(['hub', '--json']);
  await closed.ready();
  const token = (await hub.run(['token', 'ci', '--team', 'demo'])).stdout;
  const send = (address) =>
    runner.run(['send', 'ci', 'hi'], { env: { POSTRIDER_TOKEN: token, POSTRIDER_ADDRESS: address } });

  const printFirstBytes = `process.on('disconnect', process.exit);
    net.createServer((socket) => socket.once('data', (bytes) => console.log(bytes[0]) || socket.destroy()))
      .listen(9000, '10.77.1.1', () => console.log('{}'))`;
  const listener = new Child(['-e', printFirstBytes], { via: hub.space.via, ipc: true });
  hub.world.children.push(listener);
  await listener.ready();
  runner.home.configure({ client: { timeout: '2s' } });
  expect(await send('10.77.1.1:9000')).toMatchObject({ code: 6 });
  const TLS_HANDSHAKE = '22';
  expect(new Set(listener.stdout.trim().split('\n').slice(1))).toEqual(new Set([TLS_HANDSHAKE]));

  await closed.stop();
  expect(await hub.spawn(['hub', '--json', '--listen', '10.77.1.1']).ready()).toMatchObject({ tls: true });
  runner.home.configure({});
  // The kernel would retry the silent address for longer than this test may take.
  hub.space.drop('tcp dport 9001');
  expect(await send('10.77.1.1:9001,10.77.1.1:4723')).toMatchObject({ code: 0 });
});
