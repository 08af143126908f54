// In each test the clients' machine has no route to the hub's but the proxy.
import { randomBytes } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { certify } from '../support/certificates.js';
import { machines, whyNoNamespaces } from '../support/namespaces.js';
import { startNginx, startTinyproxy, whyMissing } from '../support/real-proxies.js';
import { numbered, until } from '../support/wait.js';

const obstacle = whyNoNamespaces() ?? whyMissing('nginx', 'tinyproxy');
const PROXY = 'http://ci:s3cr_et@10.77.1.1:3128';

async function succeeds(running) {
  const { code, stdout, stderr } = await running;
  expect(code, stderr).toBe(0);
  return stdout.trim();
}

function network(skip) {
  skip(obstacle !== undefined, obstacle);
  const [middle, client, server] = machines('middle', 'client', 'server');
  const { world } = middle;
  const admin = (...args) => succeeds(world.hub.run([...args, '--team', 'demo'], { via: server.space.via }));
  const startProxy = (...settings) =>
    startTinyproxy(world, {
      host: '10.77.1.1',
      port: 3128,
      via: middle.space.via,
      settings: ['BasicAuth ci s3cr_et', ...settings],
    });
  return { world, middle, client, server, admin, startProxy };
}

async function certificateFor(world, address) {
  const authority = await certify('Test CA', { isAuthority: true });
  mkdirSync(world.folder, { recursive: true });
  const NODE_EXTRA_CA_CERTS = join(world.folder, 'ca.pem');
  writeFileSync(NODE_EXTRA_CA_CERTS, authority.cert);
  return { certificate: await certify(address, { issuer: authority }), trust: { NODE_EXTRA_CA_CERTS } };
}

/** Bob is on the clients' machine, with a runner beside him, and alice in the hub's home. */
async function enrol({ world, client, server, admin }, env) {
  await succeeds(client.run(['join', await admin('invite', 'laptop')], { env }));
  await succeeds(client.run(['mount', client.home.root, '--agent', 'bob'], { env }));
  await admin('mount', world.hub.root, '--agent', 'alice');
  await Promise.all([
    client.home.startRelay({ env, via: client.space.via }),
    world.hub.startRelay({ via: server.space.via }),
  ]);
  const runner = world.home('runner');
  const asRunner = { env: { ...env, POSTRIDER_TOKEN: await admin('token', 'ci') }, via: client.space.via };
  runner.spawn(['work', '--', 'sh', '-c', 'echo "ran $POSTRIDER_TASK_SUBJECT"'], asRunner);
  const [alice, bob] = [world.hub.mailbox('alice'), client.home.mailbox('bob')];
  let rounds = 0;
  async function expectFlow() {
    const [bodies, patience] = [numbered(++rounds), { timeoutMs: 90_000 }];
    for (const [from, to] of [
      [alice, 'bob'],
      [bob, 'alice'],
      [bob, 'tasks'],
    ])
      from.drop({ to, body: bodies.at(-1) });
    expect(await alice.bodies(rounds, patience)).toEqual(bodies);
    expect((await bob.bodies(2 * rounds, patience)).map((body) => body.trim()).sort()).toEqual([
      ...bodies,
      ...bodies.map((body) => `ran ${body}`),
    ]);
  }
  return {
    alice,
    expectFlow,
    run: (args, more?) => runner.run(args, { ...asRunner, env: { ...asRunner.env, ...more } }),
    runner,
  };
}

async function expectAttachment({ world }, { alice, run }) {
  const [path, bytes] = [join(world.folder, 'file.bin'), randomBytes(5_000_000)];
  writeFileSync(path, bytes);
  await succeeds(run(['send', 'bob,alice', 'a file', '--attach', path]));
  for (const mailbox of [alice, world.home('client').mailbox('bob')]) {
    const { attachments } = await mailbox.finds(({ body }) => body === 'a file');
    expect(readFileSync(mailbox.path(attachments[0])).equals(bytes)).toBe(true);
  }
}

async function failure({ run, runner }, env) {
  runner.configure({ client: { timeout: '3s' } });
  const { code, stderr } = await run(['send', 'bob', 'lost'], env);
  runner.configure({});
  expect([code, stderr.includes('s3cr_et')]).toEqual([6, false]);
  return stderr;
}

test(
  'behind an HTTPS proxy that lets one port through, a host and a runner work, and errors name the hop',
  { timeout: 180_000 },
  async ({ skip }) => {
    const net = network(skip);
    const { world, server, middle, admin, startProxy } = net;
    await world.hub.start({ args: ['--listen', '10.77.2.2'], via: server.space.via });
    const { grpc } = world.hub.addresses;
    const proxy = await startProxy(`ConnectPort ${world.hub.ports.grpc}`);
    const team = await enrol(net, { HTTPS_PROXY: PROXY });
    await team.expectFlow();
    expect(await succeeds(net.client.run(['doctor'], { env: { https_proxy: PROXY } }))).toContain(
      `NATS port answers at ${grpc} by WebSocket through the proxy 10.77.1.1:3128`,
    );
    await proxy.close();
    expect(await failure(team)).toContain('through the proxy 10.77.1.1:3128 (the proxy: ECONNREFUSED)');
    await proxy.start();
    await team.expectFlow();
    await expectAttachment(net, team);

    const [none, wrong, port, exempt] = [
      await failure(team, { HTTPS_PROXY: '10.77.1.1:3128' }),
      await failure(team, { HTTPS_PROXY: 'ci:wrong@10.77.1.1:3128' }),
      await failure(team, { POSTRIDER_ADDRESS: '10.77.2.2:9' }),
      await failure(team, { NO_PROXY: '10.77.2.0/24', no_proxy: '' }),
    ];
    expect(none).toContain('the proxy wants a user name and password: HTTP 407');
    expect(wrong).toContain('the proxy refuses the user name and password');
    expect(port).toContain('the proxy refuses that: HTTP 403');
    expect(exempt).toContain(`gateway at ${grpc} (ENETUNREACH).`);

    // The proxy's own machine can reach the hub directly, and still does when the proxy refuses.
    const env = { HTTPS_PROXY: 'ci:wrong@10.77.1.1:3128' };
    await succeeds(middle.run(['join', await admin('invite', 'near')], { env }));
    await succeeds(middle.run(['send', 'alice', 'direct', '--wait', 'delivered'], { env }));
  },
);

test(
  'behind nginx under a path, and a proxy too, a hub on loopback loses nothing to idle cuts',
  { timeout: 180_000 },
  async ({ skip }) => {
    const net = network(skip);
    const { world, server, startProxy } = net;
    const { via } = server.space;
    await world.hub.start({ args: ['--url', 'https://10.77.2.2/agents/'], via });
    const { certificate, trust } = await certificateFor(world, '10.77.2.2');
    const locations = { '/agents/': `http://${world.hub.addresses.grpc}`, '/gone/': 'http://127.0.0.1:9' };
    // Shorter than the time between pings, so that it does cut.
    const nginx = await startNginx(world, {
      listen: '10.77.2.2:443',
      locations,
      certificate,
      via,
      idleSeconds: 3,
    });
    await startNginx(world, { listen: '10.77.2.2:80', locations, via, passesWebSockets: false });
    await startProxy();
    const team = await enrol(net, { HTTPS_PROXY: PROXY, ...trust });
    await team.expectFlow();
    await until(
      'idle cuts',
      () => ['nats', 'grpc'].every((path) => new RegExp(`timed out.*postrider.ws/${path}`).test(nginx.log)),
      { timeoutMs: 60_000 },
    );
    await team.expectFlow();
    await expectAttachment(net, team);

    expect(await failure(team, { NODE_EXTRA_CA_CERTS: '' })).toContain(
      'the certificate of the tunnel is not trusted here',
    );
    expect(await failure(team, { POSTRIDER_ADDRESS: 'https://10.77.2.2/gone' })).toContain(
      'the tunnel cannot reach the hub: HTTP 502',
    );
    expect(await failure(team, { POSTRIDER_ADDRESS: 'http://10.77.2.2/agents', http_proxy: '' })).toContain(
      'the tunnel passes no WebSocket on to the hub: HTTP 404',
    );
  },
);

test(
  'behind nginx, a cluster fails over to hubs that joined after the tokens were made',
  { timeout: 300_000 },
  async ({ skip }) => {
    const net = network(skip);
    const { world, middle, server, admin } = net;
    const hubs = [world.hub, world.furtherHub('two'), world.furtherHub('three')];
    const start = (index, ...args) =>
      hubs[index].start({
        args: ['--listen', '10.77.2.2', '--url', `http://10.77.1.1/${index}`, ...args],
        via: server.space.via,
      });
    const ports = [4723, 4733, 4743];
    for (const [index, hub] of hubs.entries())
      hub.ports = {
        nats: ports[index] - 1,
        grpc: ports[index],
        http: ports[index] + 1,
        cluster: ports[index] + 2,
      };
    // With the slash, nginx takes the path off.
    const locations = Object.fromEntries(
      ports.map((port, index) => [`/${index}/`, `http://10.77.2.2:${port}/`]),
    );
    await startNginx(world, { listen: '10.77.1.1:80', locations, via: middle.space.via });
    await start(0);
    const team = await enrol(net, {});
    await team.expectFlow();
    for (const index of [1, 2]) await start(index, '--join', await admin('invite', `hub${index}`, '--hub'));
    await team.expectFlow();
    await world.hub.crash();
    await team.expectFlow();
  },
);
