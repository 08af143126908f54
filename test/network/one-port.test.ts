import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { decodeCredential } from '../../dist/identity/credentials.js';
import { emptyWorld, ownWorld } from '../support/hooks.js';
import { Child } from '../support/processes.js';
import { firstOf } from '../support/wait.js';
import { freePort } from '../support/world.js';

test.for([[[]], [['--tls']]])(
  'hosts need only the gRPC port, and hear there of a revocation: hub %j',
  async ([flags]) => {
    const world = emptyWorld();
    await world.hub.start({ args: [...flags, '--advertise', `127.0.0.1,nats=${await freePort()}`] });
    const { team, alice, bob, a, b } = await world.team().pair();
    const large = 'é'.repeat(1_500_000);
    for (const body of ['small', large]) alice.drop({ to: 'bob', body });
    expect((await bob.bodies(2)).map((body) => body.length)).toEqual([5, large.length]);
    expect(await a.run(['doctor'])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`NATS port answers at ${world.hub.addresses.grpc} by WebSocket`),
    });

    await world.hub.crash();
    bob.drop({ to: 'alice', body: 'later' });
    await world.hub.start();
    expect(await alice.bodies(1)).toEqual(['later']);
    await world.hub.admin().revoke(team.name, { name: 'b', keepNames: false });
    await b.relay.logged(/was revoked/);
    expect([(await world.hub.child.stop()).code, (await a.relay.stop()).code]).toEqual([0, 0]);
  },
);

test('the gRPC port shows nothing without a login, and the dashboard only when the owner asks', async () => {
  const world = await ownWorld();
  const base = `http://${world.hub.addresses.grpc}`;
  const statuses = (...paths) => Promise.all(paths.map(async (path) => (await fetch(base + path)).status));
  expect(await statuses('/', '/page.json', '/metrics', '/healthz', '/readyz')).toEqual(Array(5).fill(404));
  const [refusal] = await once(new WebSocket(`${base}/postrider.ws/nats`), 'error');
  expect(refusal.message).toContain('403');

  await world.hub.child.stop();
  await world.hub.start({ args: ['--expose-dashboard'] });
  expect(await statuses('/', '/page.json', '/metrics', '/healthz', '/readyz')).toEqual([
    200, 401, 404, 404, 404,
  ]);
  const [link, key] = world.hub.addresses.dashboard.split('#key=');
  expect(link).toBe(`${base}/`);
  expect((await fetch(`${link}page.json`, { headers: { authorization: `Bearer ${key}` } })).status).toBe(200);
});

/** Ends each WebSocket and opens another, as a tunnel's provider can, and keeps all that it sees. */
async function startEavesdropper(world, port) {
  const tunnel = { seen: [], target: undefined };
  const [server, webSockets] = [createServer(), new WebSocketServer({ noServer: true })];
  server.on('upgrade', (request, socket, head) => {
    tunnel.seen.push(Buffer.from(JSON.stringify([request.url, request.headers])));
    const headers = { 'postrider-hosts-key': request.headers['postrider-hosts-key'] ?? '' };
    const far = new WebSocket(`ws://${tunnel.target}${request.url}`, { headers }).on('error', () =>
      socket.destroy(),
    );
    socket.on('error', () => undefined).once('close', () => far.terminate());
    far.once('open', () =>
      webSockets.handleUpgrade(request, socket, head, (near) => {
        for (const [from, to] of [
          [near, far],
          [far, near],
        ])
          from
            .on('message', (bytes) => tunnel.seen.push(bytes) && to.send(bytes))
            .on('close', () => to.terminate());
      }),
    );
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  world.closeLater({ close: () => void server.close() });
  return tunnel;
}

test('a tunnel in front of a hub on loopback reads no mail and no token, and cannot lead to another hub', async () => {
  const world = await ownWorld();
  const team = world.team();
  const [older, a] = [await team.client('older'), await team.host('a', ['alice'])];
  const port = await freePort();
  const [url, tunnel] = [`http://127.0.0.1:${port}/agents`, await startEavesdropper(world, port)];
  await world.hub.child.stop();
  await world.hub.start({ args: ['--url', url] });
  tunnel.target = world.hub.addresses.grpc;
  const token = await team.token('ci');
  const ci = world.client({ token, address: url });
  await a.reachOnlyThrough(url);
  await a.startRelay();

  await ci.send({ to: ['alice', 'older'], body: 'the password is swordfish' });
  a.mailbox('alice').drop({ to: 'ci', body: 'swordfish it is' });
  expect(await a.mailbox('alice').bodies(1)).toEqual(['the password is swordfish']);
  expect([(await firstOf(ci.receive())).body, (await firstOf(older.receive())).from]).toEqual([
    'swordfish it is',
    'ci',
  ]);
  const seen = Buffer.concat(tunnel.seen).toString('latin1');
  expect(seen).toMatch(/agents\/postrider.ws\/nats/);
  for (const secret of ['swordfish', token, decodeCredential('token', token).secret, a.membership.natsJwt])
    expect(seen.includes(secret)).toBe(false);

  // As with a direct connection, a program that forgets to close its client still ends.
  const program =
    "import { Postrider } from 'postrider'; console.log((await new Postrider().agents()).length)";
  const child = new Child(['--input-type=module', '-e', program], {
    env: { POSTRIDER_TOKEN: token, POSTRIDER_ADDRESS: url },
  });
  world.children.push(child);
  expect(await child.ended).toMatchObject({ code: 0, stdout: '5\n' });

  const other = world.furtherHub('other');
  await other.start({ args: ['--url', url] });
  tunnel.target = other.addresses.grpc;
  await expect(world.client({ token, address: url, timeoutMs: 3000 }).agents()).rejects.toThrow(
    `${url} (the hub behind the tunnel: its certificate is not the pinned one)`,
  );
});
