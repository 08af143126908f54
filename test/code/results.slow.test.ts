import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder, sharedWorld } from '../support/hooks.js';
import { commitIn, git } from '../support/swarm-stand-in.js';
import { until, untilTask } from '../support/wait.js';
import { codeTeam, repositoryWith, sh, writeFiles } from './support.js';

const world = sharedWorld({ limits: { attachmentBytes: 100_000 } });
const subjectsOf = (folder, range) => git(folder, 'log', '--format=%s', range).split('\n');

test("a failed task's commits, changes and artifacts come back, and pulling them touches no file and runs no hook", async () => {
  const folder = repositoryWith({ a: 'a', '.gitignore': 'build\n' });
  writeFiles(folder, { mine: 'uncommitted' });
  const { add, work, run } = await codeTeam(world, folder);
  const { sent } = await add({ maxAttempts: 1 });
  expect(await run(['task', 'pull', '1'])).toMatchObject({ code: 3, stdout: '' });
  const script = `echo b >b; git add b; git commit -qm "Add b"; echo changed >a; : >build
    cd $POSTRIDER_ARTIFACTS; echo report >report.txt; mkdir shots; echo shot >shots/1.png; exit 1`;
  await work(['--code', '--once', ...sh(script)]).ended;

  const [ran, into] = [join(scratchFolder(), 'ran'), join(scratchFolder(), 'new')];
  for (const hook of ['reference-transaction', 'post-checkout', 'post-merge'])
    writeFileSync(join(folder, '.git/hooks', hook), `#!/bin/sh\n: >${ran}`, { mode: 0o755 });
  const pulled = await run(['task', 'pull', '1', '--into', into]);
  expect(pulled).toMatchObject({ code: 0, stderr: expect.stringContaining('Task 1 is failed') });
  expect(pulled.stdout).toContain(`"git cherry-pick ${sent.snapshot.slice(0, 12)}..postrider/1"`);
  expect([existsSync(ran), git(folder, 'status', '-s'), git(folder, 'branch', '--show-current')]).toEqual([
    false,
    '?? mine',
    'master',
  ]);
  expect(subjectsOf(folder, 'master..postrider/1')).toEqual([
    'Task 1: Test',
    'Add b',
    'Uncommitted changes, as sent with Postrider',
  ]);
  expect(readdirSync(into)).toEqual(['report.txt', 'shots.tgz']);
  expect(execFileSync('tar', ['-xzOf', join(into, 'shots.tgz')], { encoding: 'utf8' })).toBe('shot\n');

  commitIn(folder, 'mine', 'uncommitted');
  git(folder, 'cherry-pick', `${sent.snapshot}..postrider/1`);
  expect([readFileSync(join(folder, 'a'), 'utf8'), git(folder, 'ls-files')]).toEqual([
    'changed\n',
    '.gitignore\na\nb\nmine',
  ]);
});

test("a later attempt replaces the branch, but never one with the user's own commits or one that is checked out", async () => {
  const folder = repositoryWith({ a: 'a' });
  const { add, work, run, tasks } = await codeTeam(world, folder);
  await add({ maxAttempts: 1 });
  async function attemptAndPull() {
    await work(['--code', '--once', ...sh('echo $POSTRIDER_TASK_FENCE >a; exit 1')]).ended;
    const pulled = await run(['task', 'pull', '1']);
    expect((await tasks.retry(1)).outputs).toBeUndefined();
    return [
      pulled.code,
      git(folder, 'show', 'postrider/1:a'),
      /is checked out|commits of its own/.exec(pulled.stderr)?.[0],
    ];
  }
  expect(await attemptAndPull()).toEqual([0, '1', undefined]);
  expect(await attemptAndPull()).toEqual([0, '2', undefined]);
  git(folder, 'checkout', 'postrider/1');
  expect(await attemptAndPull()).toEqual([4, '2', 'is checked out']);
  commitIn(folder, 'a', 'mine');
  git(folder, 'checkout', 'master');
  expect(await attemptAndPull()).toEqual([4, 'mine', 'commits of its own']);
});

test('pulling names the cause outside a repository, in another one, and where an artifact would replace a tracked file', async () => {
  const folder = repositoryWith({ Makefile: 'mine' });
  const { add, work, run } = await codeTeam(world, folder);
  await add();
  await work(['--code', '--once', ...sh('echo x >new; echo theirs >$POSTRIDER_ARTIFACTS/Makefile')]).ended;
  expect((await run(['task', 'pull', '1'], scratchFolder())).stderr).toMatch(
    /not in a git repository. Its artifacts are in/,
  );
  expect((await run(['task', 'pull', '1'], repositoryWith({}))).stderr).toMatch(
    /build on \w+, which the repository .* lacks/,
  );
  expect((await run(['task', 'pull', '1', '--into', '.'])).stderr).toMatch(
    /would replace .*Makefile, which git tracks/,
  );
  expect(readFileSync(join(folder, 'Makefile'), 'utf8')).toBe('mine');
});

test.each([
  ['too many files', 'for n in $(seq 101); do : >$n; done', 101],
  ['names that differ in case alone', ': >a; : >A', 2],
  ['a file named .git', ': >.git', 1],
  ['a link that leads nowhere', 'ln -s nowhere link', 1],
])('a task without code brings artifacts too, in one archive if there are %s', async (_, script, count) => {
  const folder = scratchFolder();
  const { work, run, tasks } = await codeTeam(world, folder);
  await tasks.create({ subject: 'Plain' });
  const { stdout } = await work(['--once', ...sh(`cd $POSTRIDER_ARTIFACTS; ${script}; ls -A | wc -l`)]).ended;
  // A disk that ignores case has one file.
  if (Number(stdout) !== count) return;
  const { artifacts } = JSON.parse((await run(['task', 'pull', '1', '--json'])).stdout);
  expect(artifacts).toMatchObject([{ path: join(folder, 'postrider-1/artifacts.tgz') }]);
  expect(
    execFileSync('tar', ['-tzf', artifacts[0].path], { encoding: 'utf8' }).match(/^\.\/./gm),
  ).toHaveLength(count);
});

test('outputs that cannot be sent fail the attempt, and stay on the runner', async () => {
  const { add, work, tasks } = await codeTeam(world, repositoryWith({}));
  await add({ maxAttempts: 1 });
  await work([
    '--code',
    '--once',
    ...sh('echo precious >work; head -c 200000 /dev/zero >$POSTRIDER_ARTIFACTS/big'),
  ]).ended;
  const { status, errors } = await tasks.get(1);
  const [, kept] = /are on the runner in (\S+): The attachment "big" is over the limit/.exec(
    errors[0].reason,
  );
  expect([status, readFileSync(join(kept, 'tree/work'), 'utf8')]).toEqual(['failed', 'precious\n']);
});

test("a stale attempt's outputs are refused, and those of an attempt that is replaced leave the hub", async () => {
  const { tasks, lead } = await codeTeam(world, scratchFolder());
  await tasks.create({ subject: 'Plain' });
  async function outputsOf(task, text) {
    const artifacts = scratchFolder();
    writeFiles(artifacts, { out: text });
    return tasks.uploadOutputs(task, { artifacts });
  }
  const stale = await tasks.claim({ ttlMs: 100 });
  const late = await outputsOf(stale, 'stale');
  const second = await tasks.claim({ waitMs: 30_000 });
  await expect(tasks.complete(stale, { outputs: late })).rejects.toMatchObject({ code: 'lease_lost' });
  const failed = await outputsOf(second, 'failed');
  expect((await tasks.fail(second, { outputs: failed })).outputs).toEqual(failed);
  const third = await tasks.claim({ waitMs: 30_000 });
  const outputs = await outputsOf(third, 'good');
  for (const repeat of [1, 2])
    expect((await tasks.complete(third, { outputs })).outputs, `call ${repeat}`).toEqual(outputs);

  const path = join(scratchFolder(), 'out');
  const isGone = ({ artifacts: [file] }) =>
    lead.download(file, path).then(
      () => false,
      ({ code }) => code === 'not_found',
    );
  await until('the failed attempt to be cleaned up', () => isGone(failed), { everyMs: 200 });
  expect([await isGone(outputs), readFileSync(path, 'utf8')]).toEqual([false, 'good']);
});

test('--retry-on and --final end a task at once, and by default it is tried again', async () => {
  const { tasks, work, run } = await codeTeam(world, scratchFolder());
  async function statusAfter(flags, script) {
    const { id } = await tasks.create({ subject: 'Test' });
    await work(['--once', ...flags, ...sh(script)]).ended;
    const { status } = await tasks.get(id);
    await tasks.delete(id);
    return status;
  }
  expect(await statusAfter([], 'exit 1')).toBe('pending');
  expect(await statusAfter(['--retry-on', '75,3'], 'exit 3')).toBe('pending');
  expect(await statusAfter(['--retry-on', '75,3'], 'exit 1')).toBe('failed');
  expect(await statusAfter(['--retry-on', 'none'], 'kill -9 $$')).toBe('pending');
  expect(await work(['--retry-on', '0', 'true']).ended).toMatchObject({ code: 2 });

  await tasks.create({ subject: 'By hand' });
  const { id, lease } = await tasks.claim();
  await run(['task', 'fail', String(id), '--lease', lease, '--final']);
  await untilTask(tasks, id, { status: 'failed', attempts: 1, maxAttempts: 3 });
});

test.each([
  ['is amended', 'echo 2 >a.txt; git commit -qa --amend -m Amended', []],
  ['is not checked out', 'echo 2 >a.txt; git commit -qam Two; git checkout -q HEAD^', []],
  [
    'has a branch beside it',
    'git checkout -qb idea; echo 3 >a.txt; git commit -qam Three; git checkout -q -; echo 2 >a.txt',
    ['other-branches.bundle'],
  ],
])('a commit that %s can be merged, and pulled artifacts are not sent as code', async (_, script, more) => {
  const folder = repositoryWith({ 'a.txt': '1\n' });
  const { tasks, add, work } = await codeTeam(world, folder);
  await add();
  await work(['--code', '--once', ...sh(`${script}; echo >$POSTRIDER_ARTIFACTS/log`)]).ended;
  const { artifacts } = await tasks.pull(1, { folder });
  git(folder, 'merge', 'postrider/1');
  expect([git(folder, 'show', 'HEAD:a.txt'), artifacts.map(({ name }) => name)]).toEqual([
    '2',
    ['log', ...more],
  ]);
  for (const name of more) {
    git(folder, 'fetch', `postrider-1/${name}`, 'idea');
    expect(git(folder, 'show', 'FETCH_HEAD:a.txt')).toBe('3');
  }
  expect((await add()).sent.added).toEqual([]);
});
