import { spawn } from 'node:child_process';
import { chmodSync, mkdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { findBinary } from '../../dist/hub/server/find-binary.js';
import { createLog } from '../../dist/config/log.js';
import { boundByModes } from '../chaos/sandbox.js';
import { emptyWorld, sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { preload } from '../support/processes.js';
import { swarmHost } from '../support/swarm-stand-in.js';
import { until } from '../support/wait.js';
import { freePort } from '../support/world.js';

const world = sharedWorld();

async function examine(home, options) {
  const { code, stdout } = await home.spawn(['doctor', '--json'], options).ended;
  const { healthy, findings } = JSON.parse(stdout);
  expect(code).toBe(healthy ? 0 : 1);
  const bad = findings.filter(({ level }) => level !== 'ok');
  for (const { fix } of bad) expect(fix).toMatch(/\w/);
  return {
    code,
    checks: [...new Set(findings.map(({ check }) => check))],
    bad: bad.map(({ level, check, text }) => `${level} ${check}: ${text}`),
  };
}

const like = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

test('a sound host passes every check, and its probe reaches nobody and leaves nothing', async () => {
  const { team, a, alice } = await world.team().connectedPair();
  const { code, checks, bad } = await examine(a);
  expect([code, bad]).toEqual([0, []]);
  expect(checks.filter((check) => check !== 'inotify')).toEqual([
    ...['settings', 'permissions', 'relay', 'events', 'locks', 'layout'],
    ...['reachability', 'certificate', 'server', 'sync', 'clock', 'team', 'probe'],
  ]);
  const { state } = await storeOf(world, team);
  expect((await state('MAIL')).last_seq).toBe(1);
  await until('the probe to be removed', async () => (await state('MAIL')).messages === 0);
  expect(alice.inbox()).toEqual([]);
  expect((await a.run(['doctor'])).stdout).toMatch(/^ok +probe +A probe[^]*\n0 faults, 0 warnings\.\n$/m);
});

test('a runner needs only its token, even a limited one', async () => {
  const team = world.team();
  const withToken = async (limits) =>
    examine(world.home('runner'), { env: { POSTRIDER_TOKEN: await team.token('ci', limits) } });
  expect(await withToken()).toMatchObject({ bad: [], checks: expect.arrayContaining(['sync', 'probe']) });
  expect(await withToken({ only: ['claim'] })).toMatchObject({
    code: 0,
    bad: like(/token is limited/),
    checks: expect.arrayContaining(['probe']),
  });
  expect(await examine(world.home('runner'))).toMatchObject({ code: 1, bad: like(/in no team/) });
});

test('it finds open secrets, a stopped relay, a missing mount, a shut port and bad settings', async () => {
  const a = await world.team().host('a', ['alice']);
  chmodSync(join(a.home, 'host.json'), 0o644);
  rmSync(a.root, { recursive: true });
  const exposed = await examine(a);
  expect(exposed.bad).toEqual(
    like(
      /^fault permissions: .*host.json holds secrets/,
      /^fault relay/,
      /^fault mount: .* is missing/,
      /^warning team/,
    ),
  );

  await a.reachNatsAt(`127.0.0.1:${await freePort()}`);
  expect((await examine(a)).bad).toContainEqual(
    expect.stringMatching(/^fault reachability: .*NATS port .*ECONNREFUSED/),
  );
  writeFileSync(join(a.home, 'config.json'), '{"relay": {"wacth": "polling"}}');
  expect((await examine(a)).bad).toEqual(like(/^fault settings: .*wacth/));
});

test.skipIf(!boundByModes())('it finds an inbox that it may not write to', async () => {
  const { a, alice } = await world.team().connectedPair();
  chmodSync(alice.path('inbox/new'), 0o555);
  expect((await examine(a, { via: boundByModes() })).bad).toEqual(
    like(/^fault permissions: Cannot write to .*inbox.new/),
  );
});

test('it warns of a mount that gives no events, and of a skewed clock', async () => {
  const { a } = await world.team().connectedPair();
  const machine = join(a.home, 'machine.json');
  writeFileSync(machine, JSON.stringify({ isDeaf: true, skewMs: -7_230_000 }));
  const { code, bad } = await examine(a, {
    node: preload('../chaos/machine.js'),
    env: { CHAOS_MACHINE: machine },
  });
  expect([code, bad]).toEqual([
    0,
    like(/^warning events: .* gives no events/, /^warning clock: This clock is 2h behind/),
  ]);
});

test("it finds a layout's stale lock and missing programs", async () => {
  const team = world.team();
  const { host: home } = await swarmHost(team, 'a', ['coder']);
  await home.startRelay();
  await home.untilTeamIsHealthy();
  const lock = join(home.root, '.swarmforge/handoffs/sequence.lock');
  mkdirSync(lock, { recursive: true });
  expect((await examine(home)).bad).toEqual([]);
  utimesSync(lock, new Date(0), new Date(Date.now() - 120_000));
  const { bad } = await examine(home, { env: { PATH: '' } });
  expect(bad).toEqual(like(/^fault locks: .*sequence.lock has been held for 2m/, /needs git/, /needs tmux/));
});

test("it checks the hub's certificate against the pin", async () => {
  const [first, second] = [emptyWorld(), emptyWorld()];
  await Promise.all([first, second].map(({ hub }) => hub.start({ args: ['--tls'] })));
  const env = { POSTRIDER_TOKEN: await first.team().token('ci') };
  const { stdout } = await first.home('runner').run(['doctor'], { env });
  expect(stdout).toMatch(/^ok +certificate +.*pinned one, and is good for (89|90)d[^]*^ok +probe/m);
  const { bad } = await examine(first.home('runner'), {
    env: { ...env, POSTRIDER_ADDRESS: second.hub.addresses.grpc },
  });
  expect(bad).toEqual(like(/^fault certificate: .*not the pinned one/));
});

test('it finds a server that does not sync each write', async () => {
  const own = emptyWorld();
  const args = ['--external-server', '127.0.0.1'];
  await own.hub.start({ args: [...args, '--prepare'] });
  await own.hub.child.ended;
  const config = join(own.hub.home, 'hub/unsynced.conf');
  writeFileSync(config, readFileSync(own.hub.addresses.config, 'utf8').replace('sync_interval: always', ''));
  const server = spawn(await findBinary({ download: true }, createLog()), ['-c', config], {
    stdio: 'ignore',
    cwd: dirname(config),
  });
  own.closeLater({ close: () => server.kill('SIGKILL') });
  await own.hub.start({ args });
  const token = await own.team().token('ci');
  const { bad } = await examine(own.home('runner'), { env: { POSTRIDER_TOKEN: token } });
  expect(bad).toEqual(like(/^fault sync: nats-server does not sync each write/, /^warning team/));
});
