// The commands that runners and gates start.
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runInGroup } from '../../dist/platform/process/process-group.js';
import { ownWorld, scratchFolder } from '../support/hooks.js';
import { numbered, until } from '../support/wait.js';

async function run(command, options) {
  const output = { stdout: '', stderr: '' };
  const sink = (name) => ({ keep: (chunk) => (output[name] += chunk) });
  const { code } = await runInGroup({
    ...{ command, input: 'in\n', signal: new AbortController().signal, killAfterMs: 1000 },
    ...{ stdout: sink('stdout'), stderr: sink('stderr'), ...options },
  });
  return { code, ...output };
}

function script(text, mode = 0o755) {
  const path = join(scratchFolder(), 'job.sh');
  writeFileSync(path, text, { mode });
  return path;
}

test('a command can open its standard streams by name, again and again', async () => {
  const line =
    'echo a >/dev/stdout; cat /dev/stdin; cat /dev/stdin; echo b >/dev/stdout; echo c >/dev/stderr';
  expect(await run(['sh', '-ec', line])).toEqual({ code: 0, stdout: 'a\nin\nb\n', stderr: 'c\n' });
});

test('input larger than a pipe arrives whole, or may be left unread', async () => {
  const input = 'x'.repeat(500_000);
  expect((await run(['cat', '/dev/stdin'], { input })).stdout === input).toBe(true);
  expect(await run(['true'], { input })).toMatchObject({ code: 0 });
});

test('commands leave no descriptor open, whether they start or not', async () => {
  const open = () => readdirSync('/dev/fd').length;
  await run(['true']);
  const before = open();
  await Promise.allSettled(numbered(10).flatMap(() => [run(['true']), run(['no-such-program'])]));
  await until('the descriptors to close', () => open() <= before);
});

test.each(
  [
    ['CRLF', '#!/bin/sh\r\necho\r\n', /job\.sh has Windows line endings/],
    ['CRLF after env', '#!/usr/bin/env sh\r\necho\r\n', /Windows line endings/],
    ['CRLF after an option', '#!/bin/sh -e\r\necho\r\n', /Windows line endings/],
    [
      'a missing interpreter',
      '#!/opt/none/python\n',
      /interpreter "\/opt\/none\/python", which is not there/,
    ],
    ['one that env cannot find', '#!/usr/bin/env python9\n', /"python9", which is not on the PATH/],
    ['a byte order mark', '\uFEFF#!/usr/bin/env node\n', /byte order mark/],
    ['UTF-16', Buffer.from('\uFEFF#!/bin/sh\n', 'utf16le'), /UTF-16/],
    ['no execute bit', '#!/bin/sh\n', /not executable.*chmod \+x/, 0o644],
  ].map(([name, text, why, mode]) => ({ name, text, why, mode })),
)('a script with $name is refused for that', async ({ text, why, mode }) => {
  const path = script(text, mode);
  await expect(run([path])).rejects.toThrow(why);
  await expect(run(['sh', '-c', `${path} --fast`])).rejects.toThrow(why);
  await expect(run(['job.sh'], { env: { PATH: `${join(path, '..')}:/usr/bin:/bin` } })).rejects.toThrow(why);
});

test('a folder, a file that is not on the PATH and a missing working folder are named', async () => {
  const cwd = join(script('#!/bin/sh\n'), '..');
  mkdirSync(join(cwd, 'jobs'));
  await expect(run(['./jobs'], { cwd })).rejects.toThrow(/is a folder/);
  await expect(run(['job.sh'], { cwd })).rejects.toThrow(/no such program.*write \.\/job\.sh/);
  await expect(run(['true'], { cwd: join(cwd, 'gone') })).rejects.toThrow(/gone, is not there/);
});

test.each(['echo ok\n', '\uFEFF#!/bin/sh\necho ok\n', '#! /usr/bin/env -S sh -e\necho ok\n'])(
  'a script that the system can run is run: %j',
  async (text) => expect(await run([script(text)])).toMatchObject({ code: 0, stdout: 'ok\n' }),
);

test('a runner and a gate name the cause, and an attempt that will be repeated is not called a failed task', async () => {
  const broken = script('#!/usr/bin/env sh\r\ntrue\r\n');
  const world = await ownWorld({ gates: { TaskCompleted: { command: broken } } });
  const token = await world.team().token('ci');
  const { tasks } = world.client({ token });
  const work = (...command) =>
    world
      .home('runner')
      .run(['work', '--until-empty', '--', ...command], { env: { POSTRIDER_TOKEN: token } });
  await tasks.create({ subject: 'Build', maxAttempts: 2 });
  expect(await work(broken)).toMatchObject({ code: 2, stderr: expect.stringContaining('CRLF') });
  expect(await tasks.get(1)).toMatchObject({ status: 'pending', attempts: 0 });

  const { stderr } = await work('sh', '-c', 'echo built >/dev/stdout');
  expect(stderr.match(/Task 1 (will be tried again|failed).*gate could not be started.*CRLF/g)).toEqual([
    expect.stringContaining('will be tried again'),
    expect.stringContaining('Task 1 failed'),
  ]);
  expect(await tasks.get(1)).toMatchObject({ status: 'failed', result: 'built\n' });
});
