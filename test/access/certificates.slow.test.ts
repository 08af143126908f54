import { spawn } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findBinary } from '../../dist/hub/server/find-binary.js';
import { createLog } from '../../dist/config/log.js';
import { certify, shownBy } from '../support/certificates.js';
import { emptyWorld } from '../support/hooks.js';
import { until } from '../support/wait.js';
import { freePort } from '../support/world.js';

const LIFE_MS = 16_000;

/** Runs the server as an operator would, from the files that `--prepare` wrote. */
async function runExternalServer(world, flags, serverFlags = []) {
  const folder = join(world.folder, 'server');
  await world.hub.start({
    args: ['--prepare', '--external-server', '127.0.0.1', '--server-dir', folder, ...flags],
  });
  const config = join(folder, 'nats-server.conf');
  expect(world.hub.addresses).toEqual({ event: 'prepared', config });
  expect(await world.hub.child.ended).toMatchObject({ code: 0 });
  const binary = await findBinary({ download: false }, createLog());
  const server = spawn(binary, ['--config', config, ...serverFlags], { stdio: 'ignore', timeout: 120_000 });
  const ended = once(server, 'close');
  world.closeLater({ close: () => server.kill('SIGKILL') && ended });
  return folder;
}

/** nats-server hangs up on those who are still shaking hands when it reloads. */
const unlessReloading = (error) =>
  /WRONG_VERSION|ECONNRESET|EPIPE/.test(error.code) ? [] : Promise.reject(error);

test.each(['managed', 'external'])(
  'certificates renew on all three ports under traffic: %s server',
  async (kind) => {
    const world = emptyWorld();
    const { hub } = world;
    const folder = kind === 'external' ? await runExternalServer(world, ['--tls']) : join(hub.home, 'hub');
    hub.configure({ hub: { tls: true, certificateLife: `${LIFE_MS}ms` } });
    await hub.start();
    const startedAt = Date.now();
    expect(existsSync(join(folder, 'nats-server.pid'))).toBe(kind === 'managed');
    const { team, a, b, alice, bob } = await world.team().pair();
    const sent = [];
    const ca = readFileSync(join(hub.home, 'hub/ca.pem'));
    const serials = [new Set(), new Set(), new Set()];
    await until(
      'a renewal, and the first certificate to be past its life',
      async () => {
        alice.drop({ to: 'bob', body: sent[sent.push(`m${sent.length}`) - 1] });
        const shown = await shownBy(hub, { ca }).catch(unlessReloading);
        shown.forEach(({ serialNumber }, port) => serials[port].add(serialNumber));
        return serials.every(({ size }) => size > 1) && Date.now() > startedAt + LIFE_MS;
      },
      { everyMs: 100 },
    );
    expect(await bob.bodies(sent.length)).toEqual(sent);
    expect(a.relay.stderr + b.relay.stderr).not.toMatch(/connection to the hub's store ended/);
    await team.host('newcomer');
  },
);

test('an external server that is too old is refused by name', async () => {
  const world = emptyWorld();
  const port = await freePort();
  await runExternalServer(world, [], ['--port', String(port)]);
  // The real server, with an older version in its greeting.
  const disguise = createServer((near) => {
    const far = connect(port, '127.0.0.1');
    near.on('error', () => far.destroy()).pipe(far);
    far.on('error', () => near.destroy());
    far.on('data', (bytes) => near.write(String(bytes).replace(/"version":"[^"]+"/, '"version":"2.10.9"')));
  });
  await once(world.closeLater(disguise).listen(world.hub.ports.nats, '127.0.0.1'), 'listening');
  await expect(world.hub.start()).rejects.toThrow('is version 2.10.9, and Postrider needs 2.10.27 or newer');
});

function install({ folder }, files) {
  mkdirSync(folder, { recursive: true });
  return Object.entries(files).flatMap(([name, text]) => {
    writeFileSync(join(folder, `${name}.pem`), text);
    return [`--tls-${name}`, join(folder, `${name}.pem`)];
  });
}

const pairOf = ({ cert, key }) => ({ cert, key });

async function untilShown(hub, { cert }) {
  const { serialNumber } = new X509Certificate(cert);
  await until(
    'the certificate on every port',
    async () =>
      (await shownBy(hub).catch(unlessReloading)).filter((shown) => shown.serialNumber === serialNumber)
        .length === 3,
    { everyMs: 100 },
  );
}

test("the operator's certificate is followed on disk, unless clients would refuse the new one", async () => {
  const world = emptyWorld();
  const { hub } = world;
  const root = await certify('Root', { isAuthority: true });
  const issuer = await certify('Intermediate', { isAuthority: true, issuer: root });
  async function chain(days) {
    const { cert, key } = await certify('localhost', { issuer, days });
    return { cert: cert + issuer.cert, key };
  }
  const [first, second] = [await chain(3), await chain(90)];
  hub.configure({ hub: { certificateLife: '5s' } });
  await hub.start({ args: ['--advertise', 'localhost', ...install(world, { ...first, ca: root.cert })] });
  await hub.child.logged(/expires soon/);
  const team = world.team();
  const token = await team.token('ci');

  install(world, pairOf(await certify('localhost')));
  await hub.child.logged(/Clients would not trust this hub/);
  await untilShown(hub, first);
  install(world, second);
  await untilShown(hub, second);
  const host = await team.host('a', ['alice']);
  await host.startRelay();
  await world.client({ token }).send({ to: 'alice', body: 'renewed' });
  expect(await host.mailbox('alice').bodies(1)).toEqual(['renewed']);
});

test('a self-signed certificate is pinned itself, and one from a CA that the system trusts by its name', async () => {
  const world = emptyWorld();
  const { hub } = world;
  await hub.start({
    args: ['--advertise', 'localhost', ...install(world, pairOf(await certify('localhost')))],
  });
  const team = world.team();
  await team.host('a');
  await hub.child.stop();

  const issuer = await certify('Public', { isAuthority: true });
  install(world, { ...pairOf(await certify('localhost', { issuer })), trusted: issuer.cert });
  const env = { NODE_EXTRA_CA_CERTS: join(world.folder, 'trusted.pem') };
  await hub.start({ env });
  await hub.child.logged(/Hosts and tokens from before will not trust it/);
  const invited = await hub.run(['invite', 'b'], { env });
  expect(invited).toMatchObject({ code: 0 });
  const input = invited.stdout;
  expect(await world.home('b').run(['join'], { input, env })).toMatchObject({ code: 0, stderr: '' });
});

test('a certificate that cannot serve is refused with its cause', async () => {
  const world = emptyWorld();
  const issuer = await certify('Root', { isAuthority: true });
  const good = pairOf(await certify('localhost', { issuer }));
  const cases = [
    [{ ...good, key: issuer.key }, "the key is not that certificate's"],
    [{ cert: good.key, key: good.cert }, 'holds no certificate'],
    [pairOf(await certify('other.example')), 'is for DNS:other.example. Name one of those with --advertise'],
    [pairOf(await certify('localhost', { days: -1 })), 'it expired on'],
    [good, 'name a private root with --tls-ca'],
    [{ ...good, ca: good.key }, 'Cannot use the CA'],
  ];
  for (const [files, cause] of cases) {
    await expect(
      world.hub.start({ args: ['--advertise', 'localhost', ...install(world, files)] }),
    ).rejects.toThrow(cause);
    expect(await world.hub.child.ended).toMatchObject({ code: 2 });
  }
});
