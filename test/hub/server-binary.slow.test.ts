import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { emptyWorld } from '../support/hooks.js';

const REAL = process.env.POSTRIDER_NATS_SERVER;
const FREE_PORTS = ['--nats-port', '0', '--grpc-port', '0', '--http-port', '0'];

/** A machine with no nats-server anywhere, and a release mirror on loopback that has the real one. */
async function bareMachine({ tamper = false } = {}) {
  const world = emptyWorld();
  const folder = (name) => (
    mkdirSync(join(world.folder, name), { recursive: true }),
    join(world.folder, name)
  );
  for (const tool of ['tar', 'gzip']) {
    symlinkSync(
      execFileSync('sh', ['-c', `command -v ${tool}`], { encoding: 'utf8' }).trim(),
      join(folder('tools'), tool),
    );
  }
  /** Writes a program that says that it is the given version, and otherwise is the real server. */
  const serverIn = (name, version) => {
    const script = `#!/bin/sh\n[ "$1" = --version ] && echo "nats-server: v${version}" && exit\n: > "$0.ran"\nexec "${REAL}" "$@"\n`;
    writeFileSync(join(folder(name), 'nats-server'), script, { mode: 0o755 });
    return join(folder(name), 'nats-server');
  };
  const release = `nats-server-v2.15.1-${process.platform}-${process.arch.replace('x64', 'amd64')}`;
  serverIn(release, '2.15.1');
  execFileSync('tar', ['-czf', 'release.tgz', release], { cwd: world.folder });
  const archive = readFileSync(join(world.folder, 'release.tgz'));
  const files = {
    SHA256SUMS: `${'0'.repeat(64)}  ${release}.zip\n${createHash('sha256').update(archive).digest('hex')}  ${release}.tar.gz\n`,
    [`${release}.tar.gz`]: tamper ? Buffer.concat([archive, Buffer.from('x')]) : archive,
  };
  const requests = [];
  const mirror = createServer(({ url }, response) =>
    response.end(files[basename(requests[requests.push(url) - 1])]),
  );
  await once(world.closeLater(mirror).listen(0, '127.0.0.1'), 'listening');
  Object.assign(world.hub.env, {
    PATH: folder('tools'),
    XDG_CACHE_HOME: folder('cache'),
    POSTRIDER_NATS_SERVER: '',
    POSTRIDER_NATS_RELEASE_URL: `http://127.0.0.1:${mirror.address().port}`,
  });
  return { hub: world.hub, cache: folder('cache/postrider'), requests, serverIn, release };
}

test('with no server, the hub fetches the release into its cache, says so, and uses the cache from then on', async () => {
  const { hub, cache, requests, release } = await bareMachine();
  await hub.start();
  expect(hub.child.stderr).toContain("fetching the NATS project's release");
  await hub.child.stop();
  await hub.start();
  expect(requests).toEqual(['/v2.15.1/SHA256SUMS', `/v2.15.1/${release}.tar.gz`]);
  expect(readdirSync(cache)).toEqual(['nats-server-2.15', 'nats-server-2.15.ran']);
});

test('a download that does not match its checksum is thrown away', async () => {
  const { hub, cache } = await bareMachine({ tamper: true });
  expect(await hub.run(['hub', ...FREE_PORTS])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('does not match its checksum'),
  });
  expect(readdirSync(cache)).toEqual([]);
});

test('--no-download says how to install a server instead', async () => {
  const { hub, requests } = await bareMachine();
  const { code, stderr } = await hub.run(['hub', '--no-download', ...FREE_PORTS]);
  expect([code, requests]).toEqual([1, []]);
  expect(stderr).toMatch(/apt-get install nats-server[^]*POSTRIDER_NATS_SERVER/);
});

test('servers older than 2.10.27 are passed over, wherever they are', async () => {
  const { hub, serverIn } = await bareMachine();
  const [named, old, good, cached] = [
    ['named', '2.9.10'],
    ['old', '2.10.26'],
    ['good', '2.15.0'],
    ['cache/postrider', '2.15.1'],
  ].map(([name, version]) => serverIn(name, version));
  await hub.start({
    env: { POSTRIDER_NATS_SERVER: named, PATH: [old, good].map((path) => join(path, '..')).join(':') },
  });
  expect([named, old, good, cached].filter((path) => existsSync(`${path}.ran`))).toEqual([good]);
  expect(hub.child.stderr.match(/older than 2\.10\.27/g)).toHaveLength(2);
});

test('a new hub fetches 2.15 though PATH and the cache hold 2.10.27, and leaves those for the hubs that use them', async () => {
  const { hub, cache, serverIn } = await bareMachine();
  serverIn('cache/postrider', '2.10.27');
  const onPath = serverIn('tools', '2.10.27');
  await hub.start();
  expect(readdirSync(cache)).toEqual(['nats-server', 'nats-server-2.15', 'nats-server-2.15.ran']);
  expect(existsSync(`${onPath}.ran`)).toBe(false);
  expect(hub.child.stderr).not.toContain('is old');
});

test('a new hub that cannot fetch makes do with 2.10.27, and warns of it', async () => {
  const { hub, serverIn, requests } = await bareMachine();
  const onPath = serverIn('tools', '2.10.27');
  await hub.start({ args: ['--no-download'] });
  expect([existsSync(`${onPath}.ran`), requests]).toEqual([true, []]);
  expect(hub.child.stderr).toContain('nats-server 2.10.27 is old');
});

test('a hub whose server was replaced goes on with its kept copy, not with an earlier patch', async () => {
  const { hub, serverIn } = await bareMachine();
  serverIn('tools', '2.10.29');
  await hub.start({ args: ['--no-download'] });
  await hub.child.stop();
  serverIn('tools', '2.15.1');
  serverIn('cache/postrider', '2.10.27');
  await hub.start({ args: ['--no-download'] });
  expect(hub.child.stderr).toContain('nats-server 2.10.29 is old');
});

test('a named server that does not run is an error, not a reason to download', async () => {
  const { hub, requests } = await bareMachine();
  const result = await hub.run(['hub', ...FREE_PORTS], { env: { POSTRIDER_NATS_SERVER: '/no/such/server' } });
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('/no/such/server') });
  expect(requests).toEqual([]);
});
