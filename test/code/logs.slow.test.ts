import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ownWorld, scratchFolder, sharedWorld } from '../support/hooks.js';
import { collect, until } from '../support/wait.js';
import { codeTeam, sh } from './support.js';

const world = sharedWorld();
const textOf = (entries) => entries.map(({ text }) => text).join('');

test('--follow shows each attempt while it runs, through a crash of the hub, and ends with the task', async () => {
  const own = await ownWorld();
  const folder = scratchFolder();
  const { tasks, work, start, run } = await codeTeam(own, folder);
  await tasks.create({ subject: 'Test' });
  const follower = start(['task', 'logs', '1', '--follow']);
  const step = (name) => `echo ${name}; until [ -e ${folder}/${name} ]; do sleep 0.05; done`;
  const runner = work([
    '--until-empty',
    '--instance',
    'r',
    ...sh(
      `[ $POSTRIDER_TASK_ATTEMPT = 2 ] || { printf broken >&2; exit 1; }; ${['one', 'two', 'three'].map(step).join(';')}`,
    ),
  ]);
  const go = (name) => writeFileSync(join(folder, name), '');
  await until('the first line', () => follower.stdout.includes('one'));
  await own.hub.crash();
  go('one');
  await until('the job to go on without the hub', () => runner.stdout.includes('two'));
  await own.hub.start();
  await until('the second line', () => follower.stdout.includes('two'));
  ['two', 'three'].forEach(go);
  const whole = {
    code: 0,
    stdout: 'broken\none\ntwo\nthree\n',
    stderr: '--- attempt 1, by ci/r\n--- attempt 2, by ci/r\n',
  };
  expect(await follower.ended).toMatchObject(whole);
  expect(await run(['task', 'logs', '1'])).toMatchObject(whole);
});

test('a flood keeps its end within bounds, and says what it has dropped', async () => {
  const { tasks, ci } = await codeTeam(world, scratchFolder());
  await tasks.create({ subject: 'Loud' });
  const worker = world.client({ token: ci }).tasks;
  const task = await worker.claim();
  const line = (number) => `${String(number).padStart(1023, '.')}\n`;
  let lines = 0;
  // Each of the first is stored whole, so the hub must drop some. The last is more than the sender keeps.
  for (const count of [1000, 1000, 1000, 1000, 20_000]) {
    const log = worker.openLog(task, { offset: 1024 * lines });
    for (const end = lines + count; lines < end; lines++) log.write(line(lines));
    await log.close();
    const entries = await collect(tasks.logs(1));
    const [text, skipped] = [
      textOf(entries),
      entries.reduce((sum, { skippedBytes }) => sum + skippedBytes, 0),
    ];
    expect(text.length + skipped).toBe(1024 * lines);
    expect(text.length).toBeLessThan(2.5 * 2 ** 20);
    expect(text.endsWith(Array.from({ length: 1000 }, (_, at) => line(lines - 1000 + at)).join(''))).toBe(
      true,
    );
  }
});

test('output is stored once, only under the lease, with its characters whole and unable to steer a terminal', async () => {
  const { tasks, run } = await codeTeam(world, scratchFolder());
  await tasks.create({ subject: 'Test' });
  expect(await run(['task', 'logs', '1'])).toMatchObject({
    code: 0,
    stdout: '',
    stderr: expect.stringContaining('no output'),
  });
  expect(await run(['task', 'logs', '2'])).toMatchObject({ code: 2 });
  const task = await tasks.claim();
  const text = 'é\x1b[31mred\x1b[0m\r\n\x1b]0;title\x07';
  const bytes = Buffer.from(text);
  async function write(lease, offset, chunk) {
    const log = tasks.openLog(lease, { offset });
    log.write(chunk);
    await log.close();
  }
  await write(task, 0, bytes.subarray(0, 1));
  for (const offset of [0, 0, 3]) await write(task, offset, bytes.subarray(offset));
  await write({ id: 1, lease: 'stale' }, bytes.length, 'forged');
  expect(textOf(await collect(tasks.logs(1)))).toBe(text);
  expect((await run(['task', 'logs', '1'])).stdout).toBe('éred\n\\u001b]0;title\\u0007');
});
