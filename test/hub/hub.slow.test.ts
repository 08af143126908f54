import { readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { emptyWorld, ownWorld } from '../support/hooks.js';
import { Child } from '../support/processes.js';
import { collect, until } from '../support/wait.js';

const isListening = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, '127.0.0.1', () => resolve(Boolean(socket.destroy())));
    socket.on('error', () => resolve(false));
  });

test('the hub serves on loopback, syncs each write, keeps its ports, and takes its server with it on SIGTERM', async () => {
  const { hub } = emptyWorld();
  const first = hub.spawn(['hub', '--json', '--nats-port', '0', '--grpc-port', '0', '--http-port', '0']);
  const ready = await first.ready();
  const address = expect.stringMatching(/^127\.0\.0\.1:\d+$/);
  expect(ready).toMatchObject({
    event: 'ready',
    tls: false,
    nats: address,
    grpc: address,
    http: expect.stringMatching(/^http:\/\/127\.0\.0\.1:/),
  });
  expect((await fetch(`${ready.http}/readyz`)).status).toBe(200);
  expect(readFileSync(join(hub.home, 'hub/nats-server.conf'), 'utf8')).toContain('sync_interval: always');
  expect(await hub.run(['hub'])).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('Another hub is already running'),
  });
  expect(await first.stop()).toMatchObject({ code: 0 });
  expect(await isListening(Number(ready.nats.split(':')[1]))).toBe(false);

  hub.child = hub.spawn(['hub', '--json']);
  expect(await hub.child.ready()).toEqual({
    ...ready,
    dashboard: expect.not.stringContaining(ready.dashboard),
  });
});

test('a server that dies is started again, with its mail', async () => {
  const world = await ownWorld();
  const ci = await world.team().client('ci', { timeoutMs: 60_000 });
  await ci.send({ to: 'ci', body: 'before' });
  const killed = world.hub.serverPid();
  process.kill(killed, 'SIGKILL');
  await ci.send({ to: 'ci', body: 'after' });
  expect(await collect(ci.receive({ follow: false }))).toMatchObject([{ body: 'before' }, { body: 'after' }]);
  expect(world.hub.serverPid()).not.toBe(killed);
});

test('a killed hub leaves no server behind, and even a frozen one does not block the next start', async () => {
  const { hub } = await ownWorld();
  await hub.child.stop('SIGKILL');
  await until('the server to go', async () => !(await isListening(hub.ports.nats)));
  await hub.start();
  process.kill(hub.serverPid(), 'SIGSTOP');
  await hub.child.stop('SIGKILL');
  await hub.start();
  expect(hub.child.stderr).toContain('Stopping the nats-server that the last hub left');
});

test("a stranger that has the old server's pid is left alone", async () => {
  const world = await ownWorld();
  await world.hub.child.stop();
  const stranger = new Child(['-e', "process.on('message', () => {})"], { ipc: true });
  world.children.push(stranger);
  writeFileSync(join(world.hub.home, 'hub/nats-server.pid'), String(stranger.process.pid));
  await world.hub.start();
  expect(stranger.hasEnded).toBeUndefined();
});

test('a port in use, or an address that is none, is refused with the way out', async () => {
  const world = await ownWorld();
  for (const name of ['nats', 'grpc', 'http']) {
    const ports = { nats: 0, grpc: 0, http: 0, [name]: world.hub.ports[name] };
    const flags = Object.entries(ports).flatMap(([which, port]) => [`--${which}-port`, String(port)]);
    expect(await world.home('second').run(['hub', ...flags])).toMatchObject({
      code: 4,
      stderr: expect.stringContaining(`Try --${name}-port`),
    });
  }
  expect(await world.home('open').run(['hub', '--listen', '127.0.0.1:4723'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('with no port'),
  });
});
