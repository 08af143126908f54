import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import {
  COMPOSE,
  LOCAL_CLUSTER,
  readImage,
  readServices,
  servicesFromCompose,
  servicesFromYaml,
  THREE_HUBS,
} from '../support/compose/files.js';
import { installPrograms, PlainProcesses } from '../support/compose/plain-processes.js';
import { administer, IS_ROOT, run, tryTheLoggedLines, USER } from '../support/compose/user.js';
import { scratchFolder } from '../support/hooks.js';

const programs = realpathSync(mkdtempSync(join(tmpdir(), 'postrider-test-')));
let PATH: string;

beforeAll(async () => {
  PATH = await installPrograms(programs);
});
afterAll(() => rmSync(programs, { recursive: true }));

async function up(file: string, skip: (condition: boolean, why: string) => void) {
  const { code } = await run(['sh', '-c', 'command -v curl && command -v wget && stat -c %u /'], {
    env: { PATH },
  });
  skip(code !== 0, "The services' commands need curl, wget and GNU stat");
  const cluster = await PlainProcesses.of(file, { scratch: scratchFolder(), PATH, user: USER });
  onTestFinished(async ({ task }) => {
    await cluster.down();
    if (task.result?.state === 'fail') console.error(cluster.logs());
  });
  await cluster.up();
  return cluster;
}

async function outside(cluster: PlainProcesses, env: object, ...args: string[]) {
  const { code, stdout, stderr } = await cluster.outside(['postrider', ...args], env);
  expect(code, stderr).toBe(0);
  return stdout;
}

test.for([LOCAL_CLUSTER, THREE_HUBS])(
  'Compose accepts %s, and reads it as these tests do',
  (file, { skip }) => {
    skip(!COMPOSE, 'Compose is not installed');
    expect(servicesFromCompose(file)).toEqual(servicesFromYaml(file));
  },
);

test.for([LOCAL_CLUSTER, THREE_HUBS])('what stays up in %s is not root, and has a health check', (file) => {
  const lasting = Object.values(readServices(file)).filter(({ restarts }) => restarts);
  expect(lasting.length).toBeGreaterThanOrEqual(3);
  for (const { image, user = image ? 'root' : readImage().user, healthCheck } of lasting) {
    expect(user).toMatch(/^[1-9]\d*:[1-9]\d*$/);
    expect(healthCheck).toBeDefined();
  }
});

test(
  'the local cluster carries mail and a task, is administered, and comes up again',
  { timeout: 180_000 },
  async ({ skip }) => {
    const cluster = await up(LOCAL_CLUSTER, skip);
    await tryTheLoggedLines(cluster);
    const { token, invitation } = await administer(cluster);
    expect(await outside(cluster, {}, 'join', invitation)).toContain('host laptop in team demo');
    expect(cluster.logs()).not.toMatch(/pr[it]_\w{20}/);
    // The hub has the server reload at start, which must cost nobody their connection.
    expect(cluster.logs()).not.toMatch(/will keep trying/);
    if (IS_ROOT) {
      const stranger = { uid: 34567, gid: 34567, cwd: cluster.checkout };
      expect((await run(['touch', 'cluster/a/alice/outbox/x.json'], stranger)).stderr).toMatch(/denied/);
    }

    expect(await cluster.down()).toMatchObject({ hub: 0, a: 0, b: 0, runner: 0 });
    const checks = ['nats', 'hub'].map((name) => cluster.isHealthy(name));
    expect(await Promise.all(checks)).toEqual([false, false]);
    await cluster.up();
    await tryTheLoggedLines(cluster);
    await outside(cluster, { POSTRIDER_TOKEN: token }, 'send', 'bob', 'From outside', '--wait', 'delivered');
    for (const name of ['runner', 'a']) {
      await cluster.stop(name);
      expect(await cluster.isHealthy(name)).toBe(false);
    }
    expect(await run(['rm', '-r', 'cluster/a'], { cwd: cluster.checkout, ...USER })).toMatchObject({
      code: 0,
    });
  },
);

test(
  'the three hubs form a cluster that comes up again, and outlives its first hub',
  { timeout: 180_000 },
  async ({ skip }) => {
    const cluster = await up(THREE_HUBS, skip);
    const { stdout: token, stderr } = await cluster.exec('hub1', [
      'postrider',
      'token',
      'ci',
      '--team',
      'demo',
    ]);
    expect(token, stderr).toMatch(/^prt_/);
    const env = { POSTRIDER_TOKEN: token };
    await outside(cluster, env, 'send', 'ci', 'Kept by three');

    await cluster.down();
    await cluster.up();
    await cluster.stop('hub1');
    const received = await outside(cluster, env, 'recv', '--wait', '60s', '--json');
    expect(JSON.parse(received)).toMatchObject({ body: 'Kept by three' });
  },
);
