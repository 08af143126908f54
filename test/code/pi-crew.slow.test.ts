// The wrapper is started as pi-crew 0.10.1 starts a worker, and pi is a stand-in.
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { scratchFolder, sharedWorld } from '../support/hooks.js';
import { Child, isRunning, MAIN } from '../support/processes.js';
import { until, untilTask } from '../support/wait.js';
import { git } from './repositories.js';
import { codeTeam, repositoryWith, writeFiles } from './support.js';

const world = sharedWorld();
const EXTENSION = 'src/prompt/prompt-runtime.ts';
const PI = `#!${process.execPath}
const fs = require('node:fs');
const [args, { env }] = [process.argv.slice(2), process];
const read = (path) => (fs.existsSync(path) ? fs.readFileSync(path, 'utf8') : '');
const say = (event) => console.log(JSON.stringify(event));
const [task, system] = [read(args.at(-1).slice(1)), read(args.at(-2))];
say({ type: 'session', args, task, system, env, cwd: process.cwd(), pid: process.pid });
if (!task) process.exit(0);
say({ type: 'message_update', message: 'repeated at length' });
console.error('A warning');
setInterval(() => {
  const steers = read(env.PI_CREW_STEERING_FILE).split('\\n').slice(0, -1).map((line) => JSON.parse(line).message);
  if (!steers.includes('finish') && !steers.includes('fail')) return;
  fs.writeFileSync('price.txt', read('price.txt').replace('2', '3'));
  fs.writeFileSync('steers.txt', steers.join());
  if (steers.includes('fail')) process.exit(7);
  say({ type: 'message_end', message: { role: 'assistant', stopReason: 'stop', content: [{ type: 'text', text: 'Raised' }] } });
  process.exit(0);
}, 20);
`;

async function crew() {
  const project = repositoryWith({ 'shop/price.txt': '1\n', 'skills/own/SKILL.md': '' });
  const [leader, rack, bin] = [scratchFolder(), scratchFolder(), scratchFolder()];
  writeFiles(project, { 'shop/price.txt': '2\n' });
  writeFiles(leader, {
    'task.md': 'Raise the price',
    'executor.md': 'You execute',
    'crew/skills/safe/SKILL.md': '',
  });
  writeFiles(rack, { [EXTENSION]: '' });
  writeFileSync(join(bin, 'pi'), PI, { mode: 0o755 });
  const PATH = `${bin}:/usr/bin:/bin`;
  const { team, tasks, work } = await codeTeam(world, project);
  const wrapped = await (
    await team.host('laptop')
  ).run(['pi-crew', 'wrap', '--role', 'executor', '--json'], { env: { HOME: leader } });
  work(
    ['--code', '--queue', 'pi-crew', '--', process.execPath, MAIN, 'pi-crew', 'worker', '--package', rack],
    { PATH },
  );
  const steering = join(leader, 'steering.jsonl');
  const flags = [
    '--mode',
    'json',
    '-p',
    '--model',
    'mock/m',
    '--tools',
    'read,bash',
    '--exclude-tools',
    'web',
    '--no-extensions',
  ];
  function startWorker(role, more = [], task = `@${leader}/task.md`) {
    const skills = [`${leader}/crew/skills/safe`, `${project}/skills/own`].flatMap((path) => [
      '--skill',
      path,
    ]);
    const files = [
      '--extension',
      join(leader, 'crew', EXTENSION),
      ...skills,
      '--system-prompt',
      join(leader, 'executor.md'),
      task,
    ];
    const env = {
      PATH,
      HOME: leader,
      PI_CREW_ROLE: role,
      PI_CREW_DEPTH: '1',
      PI_CREW_STEERING_FILE: steering,
      API_KEY: 'a secret',
    };
    const via = ['env', '-i', ...Object.entries(env).map((pair) => pair.join('=')), 'sh', '-c', 'exec "$@"'];
    const worker = new Child([JSON.parse(wrapped.stdout).path, ...flags, ...more, ...files], {
      via,
      cwd: join(project, 'shop'),
    });
    onTestFinished(() => worker.stop());
    const events = () =>
      worker.stdout
        .split('\n')
        .slice(0, -1)
        .map((line) => JSON.parse(line));
    return Object.assign(worker, { events, session: () => until('its first event', () => events()[0]) });
  }
  return {
    ...{ project, rack, tasks, flags, startWorker },
    steer: (message) => appendFileSync(steering, `${JSON.stringify({ type: 'steer', message })}\n`),
    file: (name) => readFileSync(join(project, 'shop', name), 'utf8'),
  };
}

test('a chosen role runs on a runner, with streamed output and steers, and its changes are here before its answer', async () => {
  const { project, rack, tasks, flags, startWorker, steer, file } = await crew();
  const worker = startWorker('executor');
  const { args, task, system, env, cwd } = await worker.session();
  const tree = join(cwd, '..');
  expect(cwd).toMatch(/\/tree\/shop$/);
  const skills = ['--skill', `${rack}/skills/safe`, '--skill', `${tree}/skills/own`];
  expect(args.slice(0, -2)).toEqual([
    ...flags,
    '--extension',
    join(rack, EXTENSION),
    ...skills,
    '--system-prompt',
  ]);
  expect([task, system]).toEqual([expect.stringMatching(/^Raise the price\n/), 'You execute']);
  expect(task).toContain(`names ${project}, use ${tree}`);
  expect(env).toMatchObject({ PI_CREW_ROLE: 'executor', PI_TEAMS_DEPTH: '1', PI_CREW_KIND: 'subagent' });
  expect(JSON.stringify([env, await tasks.get(1)])).not.toContain('a secret');

  steer('Prices are in €');
  await until('the first steer to be sent', async () => (await tasks.get(1)).data.steers.length === 1);
  steer('finish');
  await until('its answer', () => worker.stdout.includes('Raised'), { everyMs: 1 });
  expect([file('price.txt'), file('steers.txt')]).toEqual(['3\n', 'Prices are in €,finish']);
  expect(await worker.ended).toMatchObject({ code: 0, stderr: 'A warning\n' });
  expect(worker.events().slice(1)).toEqual([
    { type: 'message_update' },
    expect.objectContaining({ type: 'message_end' }),
  ]);
  expect([git(project, 'branch', '--list'), git(project, 'diff', '--cached')]).toEqual(['* master', '']);
});

test('any other role runs here, and a flag that is not known is refused', async () => {
  const { project, startWorker } = await crew();
  expect(await startWorker('verifier', [], 'Task: look').session()).toMatchObject({
    cwd: join(project, 'shop'),
  });
  const refused = await startWorker('executor', ['--read-only']).ended;
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("'--read-only'") });
});

test('a failed worker fails here too, and its changes are brought back', async () => {
  const { startWorker, steer, file } = await crew();
  steer('fail');
  expect(await startWorker('executor', [], 'Task: try').ended).toMatchObject({
    code: 4,
    stderr: expect.stringContaining('exited with code 7'),
  });
  expect(file('price.txt')).toBe('3\n');
});

test('changes that conflict stay on a branch, and the leader gets no answer', async () => {
  const { project, startWorker, steer, file } = await crew();
  const worker = startWorker('executor');
  await worker.session();
  writeFiles(project, { 'shop/price.txt': '9\n' });
  steer('finish');
  expect(await worker.ended).toMatchObject({
    code: 4,
    stdout: expect.not.stringContaining('Raised'),
    stderr: expect.stringContaining('postrider/1'),
  });
  expect([file('price.txt'), existsSync(join(project, 'shop/steers.txt'))]).toEqual(['9\n', false]);
  expect(git(project, 'show', 'postrider/1:shop/price.txt')).toBe('3');
});

test('a worker that the leader ends is ended on the runner', async () => {
  const { tasks, startWorker } = await crew();
  const worker = startWorker('executor');
  const { pid } = await worker.session();
  await worker.stop('SIGTERM');
  await untilTask(tasks, 1, { status: 'cancelled' });
  await until('pi to end', () => !isRunning(pid));
});
