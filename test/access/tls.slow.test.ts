import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { dial } from '../../dist/broker/connection/dial.js';
import { decodeCredential } from '../../dist/identity/credentials.js';
import { shownAt, shownBy } from '../support/certificates.js';
import { emptyWorld, ownWorld, sharedWorld } from '../support/hooks.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/wait.js';
import { freePort, World } from '../support/world.js';

const failure = (code, text) => ({ code, stderr: expect.stringContaining(text) });

/** All that a port says to a client that speaks in the clear. */
async function answerTo(port, words) {
  const socket = connect(port, '127.0.0.1').setEncoding('latin1');
  let answer = '';
  socket.on('error', () => undefined).on('data', (text) => (answer += text));
  socket.end(words);
  await new Promise((resolve) => socket.once('close', resolve));
  return answer;
}

describe('a hub with TLS', () => {
  const world = sharedWorld({ hub: { tls: true } });
  const { hub } = world;
  const other = new World();
  beforeAll(() => other.hub.start({ args: ['--tls'] }));
  afterAll(() => other.close());

  test('speaks nothing else on its three ports, and ca.pem vouches for each', async () => {
    expect(hub.addresses).toMatchObject({ tls: true, http: `https://127.0.0.1:${hub.ports.http}` });
    await shownBy(hub, { ca: readFileSync(join(hub.home, 'hub/ca.pem')) });
    const greetings = {
      nats: 'CONNECT {}\r\nPING\r\n',
      grpc: 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n',
      http: 'GET /healthz HTTP/1.0\r\n\r\n',
    };
    for (const [name, words] of Object.entries(greetings)) {
      const TLS_ALERT = '\x15';
      expect(['', TLS_ALERT], name).toContain((await answerTo(hub.ports[name], words)).slice(0, 1));
    }
  });

  test('a hub with another CA is refused by that cause, and is sent nothing', async () => {
    const team = world.team();
    const pem = readFileSync(join(other.hub.home, 'hub/server.pem'));
    const heard = { connections: 0, bytes: 0 };
    const listener = createServer({ key: pem, cert: pem, ALPNProtocols: ['h2'] }, (socket) =>
      socket.on('error', () => undefined).on('data', (bytes) => (heard.bytes += bytes.length)),
    ).on('connection', () => heard.connections++);
    await once(world.closeLater(listener).listen(0, '127.0.0.1'), 'listening');
    const { pin, natsJwt: jwt, natsSeed: seed } = (await team.host('a')).membership;
    const token = await team.token('ci');
    const stranger = `127.0.0.1:${listener.address().port}`;
    for (const [grpc, nats] of [
      [other.hub.addresses.grpc, other.hub.addresses.nats],
      [stranger, stranger],
    ]) {
      await expect(world.client({ token, address: grpc, timeoutMs: 2000 }).agents()).rejects.toThrow(
        `${grpc} (its certificate is not the pinned one). That is another hub`,
      );
      await expect(dial({ addresses: [nats], pin, jwt, seed }, 'a')).rejects.toThrow('not the pinned one');
    }
    expect(heard.connections).toBeGreaterThan(1);
    expect(heard.bytes).toBe(0);
  });

  test('a further gateway has TLS too, and POSTRIDER_ADDRESS leads there with the pin', async () => {
    const [gateway, token] = await Promise.all([hub.startGateway(), world.team().token('ci')]);
    await shownAt(gateway.port, { ca: readFileSync(join(hub.home, 'hub/ca.pem')) });
    const proxy = await startProxy(world, gateway.address);
    const send = (address) =>
      world
        .home('runner')
        .run(['send', 'ci', 'hi'], { env: { POSTRIDER_TOKEN: token, POSTRIDER_ADDRESS: address } });
    expect(await send(proxy.address)).toMatchObject({ code: 0 });
    expect(proxy.bytesDown).toBeGreaterThan(0);
    expect(await send('localhost')).toMatchObject(failure(2, 'write host:port'));
    expect(await gateway.child.stop()).toMatchObject({ code: 0 });
  });

  test('an invitation is read from stdin, works once, and expires; it and a token warn of loopback', async () => {
    const { name } = world.team();
    const brief = await hub.admin().invite(name, 'late', 1000);
    const expiredAt = Date.now() + 1000;
    const [invited, token] = await Promise.all([
      hub.run(['invite', 'a', '--team', name]),
      hub.run(['token', 'ci', '--team', name]),
    ]);
    for (const { stdout, stderr } of [invited, token]) {
      expect(stdout).toMatch(/^pr[it]_[\w-]+\n$/);
      expect(stderr).toContain(`the loopback address ${hub.addresses.grpc}`);
    }
    const joinFrom = (home, input) => world.home(home).run(['join'], { input });
    expect(await joinFrom('first', '')).toMatchObject(failure(2, 'The input is empty'));
    expect(await joinFrom('first', 'hello')).toMatchObject(failure(2, 'not a Postrider invitation'));
    expect(await joinFrom('first', invited.stdout)).toMatchObject({ code: 0 });
    await until('it to expire', () => Date.now() > expiredAt);
    expect(await Promise.all([joinFrom('second', invited.stdout), joinFrom('late', brief)])).toMatchObject(
      Array(2).fill(failure(5, 'used, expired or unknown')),
    );
  });
});

test('hosts and tokens of a loopback hub outlast the start of TLS; secrets stay private and out of the log', async () => {
  const env = { POSTRIDER_LOG: 'debug' };
  const world = emptyWorld();
  const { hub } = world;
  await hub.start({ env });
  const { team, a, alice, bob } = await world.team().pair({ env });
  const token = await team.token('ci');
  const ci = world.client({ token, timeoutMs: 30_000 });
  await ci.send({ to: 'bob', body: 'in the clear' });
  await hub.child.stop();
  await hub.start({ args: ['--tls'], env });
  await ci.send({ to: 'bob', body: 'by token' });
  await bob.receives(2);
  alice.drop({ to: 'bob', body: 'by host' });
  expect(await bob.bodies(3)).toEqual(['in the clear', 'by token', 'by host']);

  const invitation = await hub.admin().invite(team.name, 'c');
  const joined = await world.home('c').run(['join', invitation], { env });
  expect(joined.code).toBe(0);
  const keys = JSON.parse(readFileSync(join(hub.home, 'hub/keys.json'), 'utf8'));
  const secrets = [
    ...[decodeCredential('token', token), decodeCredential('invitation', invitation), a.membership].map(
      ({ secret }) => secret,
    ),
    ...[token, invitation, a.membership.natsSeed, keys.adminSecret, keys.authority.key, 'PRIVATE KEY'],
  ];
  const holdsSecret = (text) =>
    secrets.some((secret) => text.includes(secret)) || /\bS[OAU][A-Z2-7]{56}\b/.test(text);
  expect(
    holdsSecret(world.children.map(({ stdout, stderr }) => stdout + stderr).join() + joined.stderr),
  ).toBe(false);
  const modes = [hub.home, a.home].flatMap((home) =>
    readdirSync(home, { recursive: true })
      .map((name) => [name, join(home, name), statSync(join(home, name), { throwIfNoEntry: false })])
      .filter(([, path, stats]) => stats?.isFile() && holdsSecret(readFileSync(path, 'latin1')))
      .map(([name, , { mode }]) => `${name} ${(mode & 0o777).toString(8)}`),
  );
  const files = [
    'host.json',
    'host.json',
    'hub/keys.json',
    'hub/routes.pem',
    'hub/server.pem',
    'hub/teams.json',
  ];
  expect(modes.sort()).toEqual(files.map((name) => `${name} 600`));
  expect(readFileSync(join(hub.home, 'hub/teams.json'), 'utf8')).not.toContain(a.membership.natsSeed);
});

test('join names each way that is shut, goes by POSTRIDER_ADDRESS, and ends once NATS can be reached', async () => {
  const [grpc, nats] = [await freePort(), await freePort()];
  const advertise = [`localhost:${grpc},nats=${nats}`, `[::1]:${grpc},nats=${nats}`];
  const world = await ownWorld({ hub: { tls: true, advertise } });
  const { hub } = world;
  const idler = connect(hub.ports.http, '127.0.0.1').on('error', () => undefined);
  await shownAt(hub.ports.http);
  expect(await hub.child.stop(), 'it does not wait for a handshake').toMatchObject({ code: 0 });
  idler.destroy();
  hub.configure({});
  await hub.start();
  expect(hub.addresses).toMatchObject({
    tls: true,
    advertised: {
      grpc: [`localhost:${grpc}`, `[::1]:${grpc}`],
      nats: [`localhost:${nats}`, `[::1]:${nats}`],
    },
  });
  expect((await shownAt(hub.ports.grpc)).checkIP('::1')).toBeDefined();

  const host = world.home('a');
  host.configure({ client: { timeout: '2s' } });
  const invitation = await hub.admin().invite('demo', 'a');
  const { code, stderr } = await host.run(['join', invitation]);
  expect(code).toBe(6);
  expect(stderr).toContain(`the gateway at localhost:${grpc} (ECONNREFUSED), [::1]:${grpc} (`);

  host.configure({});
  const { address: onlyGrpc } = await startProxy(world, hub.addresses.grpc, { refuses: /http\/1\.1/ });
  const joinDirectly = () => host.run(['join', invitation], { env: { POSTRIDER_ADDRESS: onlyGrpc } });
  expect(await joinDirectly()).toMatchObject({
    ...failure(6, `127.0.0.1:${nats} (connection refused)`),
    stdout: '',
  });
  await startProxy(world, hub.addresses.nats, { port: nats });
  expect(await joinDirectly()).toMatchObject({ code: 0 });
  const [alice] = await host.mount(['alice']);
  await host.startRelay();
  await world.client({ token: host.token }).send({ to: 'alice', body: 'through the mapped port' });
  expect(await alice.bodies(1)).toEqual(['through the mapped port']);
});
