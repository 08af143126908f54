import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { scratchFolder, sharedWorld } from '../support/hooks.js';
import { commitIn, git, newRepository } from '../support/swarm-stand-in.js';
import { firstOf, numbered, until, untilAgent } from '../support/wait.js';
import { codeTeam, repositoryWith, sh, writeFiles } from './support.js';

const world = sharedWorld({ limits: { attachmentBytes: 8_000_000 } });

test('the commit and its uncommitted changes arrive, ignored files do not, and the sender is left as it was', async () => {
  const folder = repositoryWith({
    '.gitignore': '*.key\n',
    kept: 'kept',
    changed: 'old',
    staged: 'old',
    gone: 'gone',
  });
  writeFiles(folder, { staged: 'half' });
  git(folder, 'add', 'staged');
  writeFiles(folder, {
    changed: 'new',
    staged: 'whole',
    'sub/né w': 'new',
    'secret.key': 'secret',
    '-rf': 'dash',
  });
  rmSync(join(folder, 'gone'));
  const stateOf = () => [
    readFileSync(join(folder, '.git/index')),
    git(folder, 'for-each-ref'),
    git(folder, '--no-optional-locks', 'status', '-s'),
  ];
  const before = stateOf();
  const { run, work, tasks } = await codeTeam(world, folder);

  const added = await run(['task', 'add', 'Test', '--code'], join(folder, 'sub'));
  expect(added).toMatchObject({ code: 0, stdout: '1\n' });
  expect(added.stderr).toMatch(
    /^Sent commit \w{12} with its uncommitted changes.*\nChanged: "changed", "staged"\nNew: "-rf", "sub\/né w"\nDeleted: "gone"\n$/,
  );
  expect(stateOf()).toEqual(before);

  rmSync(folder, { recursive: true });
  const script =
    'git status -s; test "$POSTRIDER_COMMIT" = "$(git rev-parse HEAD)"; grep -r "" . --exclude-dir=.git | LC_ALL=C sort';
  expect(await work(['--code', '--once', ...sh(script)]).ended).toMatchObject({ code: 0 });
  expect((await tasks.get(1)).result).toBe(
    './-rf:dash\n./.gitignore:*.key\n./changed:new\n./kept:kept\n./staged:whole\n./sub/né w:new\n',
  );
});

test('modes, links, odd names and a change that keeps its size and time arrive as they are', async () => {
  const folder = repositoryWith({ racy: 'aaa', 'run.sh': '#!/bin/sh\ncat racy link; ls | wc -l\n' });
  const now = new Date(Date.now() - 5000);
  utimesSync(join(folder, 'racy'), now, now);
  git(folder, 'config', 'core.trustctime', 'false');
  git(folder, 'add', 'racy');
  writeFiles(folder, { racy: 'bbb', 'line\nbreak': '' });
  for (const name of ['racy', '.git/index']) utimesSync(join(folder, name), now, now);
  if (process.platform === 'linux')
    writeFileSync(Buffer.concat([Buffer.from(`${folder}/`), Buffer.of(0xff)]), '');
  chmodSync(join(folder, 'run.sh'), 0o755);
  symlinkSync('racy', join(folder, 'link'));
  const { add, work, tasks } = await codeTeam(world, folder);
  await add();
  await work(['--code', '--once', './run.sh']).ended;
  expect((await tasks.get(1)).result.replace(/\s/g, '')).toBe(
    `bbbbbb${process.platform === 'linux' ? 6 : 5}`,
  );
});

test('a task with code goes only to a claimant that takes code, and status says when there is none', async () => {
  const { add, work, tasks, lead, ci } = await codeTeam(world, repositoryWith({ a: 'a' }));
  await add({ priority: 0 });
  await tasks.create({ subject: 'plain' });
  const plain = world.client({ token: ci }).tasks;
  await expect(plain.claim({ id: 1 })).rejects.toMatchObject({ code: 'wrong_state', reason: 'has_code' });
  expect(await work(['--until-empty', 'true']).ended).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('1 completed'),
  });
  expect(await plain.claimBatch()).toEqual([]);
  expect(await tasks.get(1)).toMatchObject({ status: 'pending', attempts: 0 });
  const codes = async () =>
    (await lead.teamStatus({ patienceMs: 0 })).problems.map(({ code, subject }) => `${code} ${subject}`);
  expect(await codes()).toEqual(['code_unserved tasks']);

  await tasks.create({ subject: 'plain and urgent', priority: 0 });
  await tasks.update(1, { priority: 1 });
  const go = join(scratchFolder(), 'go');
  const runner = work([
    '--code',
    '--until-empty',
    ...sh(`until [ -e ${go} ]; do sleep 0.05; done; echo $POSTRIDER_TASK_ID $(ls)`),
  ]);
  await untilAgent(lead, 'ci', ({ taskIds }) => taskIds.length > 0);
  expect(await codes()).toEqual([]);
  writeFileSync(go, '');
  expect((await runner.ended).stdout).toMatch(/^3\n1 a\n/);
});

test('after the first task, a one-line change crosses in under 1% of the bytes, both ways and across commits', async () => {
  const text = () =>
    numbered(200, '')
      .map(() => randomBytes(24).toString('hex'))
      .join('\n');
  const folder = repositoryWith(Object.fromEntries(numbered(100, 'src/f').map((name) => [name, text()])));
  const { add, work, tasks, cache } = await codeTeam(world, folder);
  const cached = () =>
    readdirSync(join(cache, 'postrider/code')).map((name) => statSync(join(cache, 'postrider/code', name)));
  async function round() {
    const { id, sent } = await add();
    await work(['--code', '--once', ...sh('git fsck --no-dangling; git rev-parse HEAD; tail -n 1 src/f7')])
      .ended;
    expect((await tasks.get(id)).result).toBe(
      `${sent.snapshot}\n${readFileSync(join(folder, 'src/f7'), 'utf8').split('\n').at(-1)}`,
    );
    return sent.uploadedBytes;
  }
  const whole = await round();
  const [first] = cached();
  expect(whole).toBeGreaterThan(400_000);
  expect(await round()).toBe(0);

  const addLine = (line) => writeFileSync(join(folder, 'src/f7'), `\n${line}`, { flag: 'a' });
  addLine('one');
  expect(await round()).toBeLessThan(whole / 100);
  commitIn(folder, 'big', text() + text());
  expect(await round()).toBeLessThan(whole / 10);
  addLine('two');
  expect(await round()).toBeLessThan(whole / 100);
  git(folder, 'checkout', '-f', 'HEAD~1');
  addLine('on an older commit');
  expect(await round()).toBeLessThan(whole / 100);
  expect(
    cached()
      .filter(({ size }) => size > whole / 10)
      .map(({ ino }) => ino),
  ).toEqual([first.ino]);
});

test('a shallow clone, a linked work tree and a pruned snapshot can all send, and a damaged cache is replaced', async () => {
  const origin = repositoryWith({ a: 'one' });
  commitIn(origin, 'a', 'two');
  const [shallow, linked] = [join(scratchFolder(), 'shallow'), join(scratchFolder(), 'linked')];
  git(origin, 'clone', '--depth', '1', `file://${origin}`, shallow);
  git(origin, 'worktree', 'add', linked);
  const { add, work, tasks, cache } = await codeTeam(world, origin);
  async function resultFrom(folder, text) {
    writeFiles(folder, { a: text });
    const { id } = await add({}, folder);
    await work(['--code', '--once', ...sh('cat a')]).ended;
    return (await tasks.get(id)).result;
  }
  expect([await resultFrom(shallow, 'shallow'), await resultFrom(linked, 'linked')]).toEqual([
    'shallow',
    'linked',
  ]);
  git(origin, 'prune', '--expire=now');
  expect(await resultFrom(origin, 'pruned')).toBe('pruned');
  for (const name of readdirSync(join(cache, 'postrider/code')))
    truncateSync(join(cache, 'postrider/code', name), 20);
  expect(await resultFrom(origin, 'again')).toBe('again');
});

test('concurrent tasks each have a tree, which goes when they end or their killed runner is replaced', async () => {
  const folder = repositoryWith({ a: 'a' });
  const { add, work, tasks, cache } = await codeTeam(world, folder);
  const seen = scratchFolder();
  for (const text of ['one', 'two']) {
    writeFiles(folder, { a: text });
    await add();
  }
  const both = `mkdir locked; : >locked/f; chmod a-w locked; pwd >${seen}/$POSTRIDER_TASK_ID; until [ -s ${seen}/1 -a -s ${seen}/2 ]; do sleep 0.05; done; cat a`;
  await work(['--code', '--until-empty', '--concurrency', '2', ...sh(both)]).ended;
  expect([(await tasks.get(1)).result, (await tasks.get(2)).result]).toEqual(['one', 'two']);
  const treeOf = (id) => readFileSync(join(seen, String(id)), 'utf8').trim();
  expect([treeOf(1), treeOf(2)].map(existsSync)).toEqual([false, false]);

  await add();
  const killed = work(['--code', ...sh(`pwd >${seen}/tmp; mv ${seen}/tmp ${seen}/3; sleep 600`)]);
  await until('the third to begin', () => existsSync(join(seen, '3')));
  await work(['--code', '--once', 'true']).ended;
  expect(existsSync(treeOf(3))).toBe(true);
  await killed.stop('SIGKILL');
  await work(['--code', '--once', 'true']).ended;
  expect(readdirSync(join(cache, 'postrider/work'))).toEqual(['lock']);
});

test('it says that submodules, nested repositories and the content of LFS files stay behind', async () => {
  const folder = repositoryWith({
    '.gitattributes': '*.bin filter=lfs\n',
    'model.bin': 'version https://git-lfs.github.com/spec/v1\n',
  });
  git(
    folder,
    '-c',
    'protocol.file.allow=always',
    'submodule',
    'add',
    repositoryWith({ lib: 'lib' }),
    'vendor',
  );
  git(folder, 'commit', '-m', 'Vendor');
  newRepository(join(folder, 'nested'));
  const { run, work, tasks } = await codeTeam(world, folder);
  const { stderr } = await run(['task', 'add', 'Test', '--code']);
  expect(stderr).toContain('submodules and nested repositories were not sent: "vendor", "nested"');
  expect(stderr).toContain('Git LFS files were sent as pointers, without their content: "model.bin"');
  await work(['--code', '--once', ...sh('echo * vendor/*')]).ended;
  expect(await tasks.get(1)).toMatchObject({ result: 'model.bin vendor vendor/*\n' });
  expect((await tasks.get(1)).outputs).toBeUndefined();
});

test('what cannot be sent is refused with the cause, and adds no task', async () => {
  const folder = repositoryWith({});
  const { run, tasks, add } = await codeTeam(world, folder);
  const unborn = scratchFolder();
  git(unborn, 'init');
  const refusal = async (args, cwd) => {
    const { code, stderr } = await run(args, cwd);
    return `${code} ${stderr}`;
  };
  expect(await refusal(['task', 'add', 'x', '--code'], scratchFolder())).toMatch(
    /^2 .*not in a git work tree/,
  );
  expect(await refusal(['task', 'add', 'x', '--code'], unborn)).toMatch(/^2 .*has no commit yet/);
  expect(await refusal(['send', 'ci', 'x', '--code'])).toMatch(
    /^2 .*Code goes only to a queue, and "ci" is an agent/,
  );
  writeFiles(folder, { huge: '' });
  truncateSync(join(folder, 'huge'), 9_000_000);
  await expect(add()).rejects.toThrow(/"huge" is over the limit .* have git ignore it/);
  writeFiles(folder, { huge: randomBytes(5_000_000), more: randomBytes(5_000_000) });
  await expect(add()).rejects.toMatchObject({ reason: 'too_large' });
  expect(await firstOf(tasks.list())).toBeUndefined();
});

test('mail to a queue takes code along, once for each key, and its answer tells how to get the commits', async () => {
  const folder = repositoryWith({ a: 'a' });
  const { run, work, lead, add } = await codeTeam(world, folder);
  const send = () => run(['send', 'tasks', 'Fix it', '--code', '--id', 'k']);
  const [first, again] = [await send(), await send()];
  expect([first.code, again.stdout]).toEqual([0, first.stdout]);
  expect((await work(['--code', '--until-empty', ...sh('echo b >a; echo Fixed')]).ended).stdout).toContain(
    '1 completed',
  );
  const answer = await firstOf(lead.receive());
  expect(answer).toMatchObject({
    replyTo: first.stdout.trim(),
    data: { task: { commit: expect.any(String) } },
  });
  expect(answer.body).toMatch(
    /^Fixed\n\nRun "postrider task pull 1" to get its commits .* "git merge postrider\/1"/,
  );

  writeFiles(folder, { a: 'uncommitted' });
  expect([(await add({ idempotencyKey: 't' })).id, (await add({ idempotencyKey: 't' })).id]).toEqual([2, 2]);
  writeFiles(folder, { a: 'other' });
  await expect(add({ idempotencyKey: 't' })).rejects.toMatchObject({ code: 'already_exists' });
});

test("a relative command is the tree's own or else the runner's, and one that is in neither fails only its task", async () => {
  const { add, work, tasks, runnerFolder } = await codeTeam(world, repositoryWith({ a: 'a' }));
  await add({ maxAttempts: 1 });
  expect(await work(['--code', '--once', './ci.sh']).ended).toMatchObject({ code: 1 });
  expect((await tasks.get(1)).errors[0].reason).toMatch(/Cannot run ".\/ci.sh"/);
  writeFileSync(join(runnerFolder, 'ci.sh'), '#!/bin/sh\ncat a', { mode: 0o755 });
  await add();
  await work(['--code', '--once', './ci.sh']).ended;
  expect(await tasks.get(2)).toMatchObject({ result: 'a' });
});

test('a file that was sent by mistake reaches no further runner once git ignores it', async () => {
  const folder = repositoryWith({});
  const { tasks, add } = await codeTeam(world, folder);
  writeFiles(folder, { '.env': 'a secret' });
  await add();
  const secret = git(folder, 'hash-object', '.env');
  writeFiles(folder, { '.gitignore': '.env' });
  const [task, tree] = [await add(), scratchFolder()];
  vi.stubEnv('XDG_CACHE_HOME', scratchFolder());
  await tasks.checkOut(task, tree).finally(() => vi.unstubAllEnvs());
  expect(() => git(tree, 'cat-file', '-e', secret)).toThrow();
});

test('a repeated call whose files have changed is a conflict, unless its caller allows for that', async () => {
  const codeFrom = repositoryWith({});
  const { lead } = await codeTeam(world, codeFrom);
  const send = (idempotencyKey, options) =>
    lead.send({ to: 'tasks', body: 'Test', codeFrom, idempotencyKey }, options);
  await send('strict');
  await send('lenient', { codeMayChange: true });
  writeFiles(codeFrom, { 'new.txt': '' });
  await expect(send('strict')).rejects.toMatchObject({ code: 'already_exists' });
  expect(await send('lenient', { codeMayChange: true })).toMatchObject({ duplicate: true });
  await expect(lead.tasks.get(3)).rejects.toMatchObject({ code: 'not_found' });
});
