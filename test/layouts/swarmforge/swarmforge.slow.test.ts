import { randomBytes } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { crashAtRename } from '../../crash-points/seamed-relay.js';
import { scratchFolder, sharedWorld } from '../../support/hooks.js';
import { commitIn, git, headersIn, newRepository, Role, swarmHost } from '../../support/swarm-stand-in.js';
import { hasTmux, NO_TMUX, QUICK_WAKE, TmuxServer } from '../../support/tmux.js';
import { collect, firstOf, numbered, until, untilTask } from '../../support/wait.js';

const world = sharedWorld();
const refsOf = (folder) => git(folder, 'for-each-ref', 'refs/heads', 'refs/remotes', 'refs/tags');

async function twoSwarms(rolesOnA = ['architect', 'coder']) {
  const [team, origin] = [world.team(), newRepository(scratchFolder())];
  const [a, b] = [
    await swarmHost(team, 'a', rolesOnA, { origin }),
    await swarmHost(team, 'b', ['QA'], { origin }),
  ];
  return {
    team,
    origin,
    a,
    b,
    ...a.roles,
    ...b.roles,
    start: () => Promise.all([a.host.startRelay(), b.host.startRelay()]),
  };
}

function tmuxFor(swarm) {
  const server = new TmuxServer();
  const tmux = (...args) => server.run(...args);
  writeFileSync(swarm.state('tmux-socket'), `${server.socket}\n`);
  for (const name of Object.keys(swarm.roles)) server.session(`swarmforge-${name}`, 'exec cat');
  return { tmux, sessions: () => tmux('list-sessions', '-F', '#S').trim().split('\n') };
}

test('coder on host A, to QA on host B, and back to two roles on A, with the commit merged at each step', async () => {
  const { b, architect, coder, QA, start } = await twoSwarms();
  await start();
  const untouched = refsOf(b.root);
  const name = coder.send('QA', {
    commit: commitIn(coder.worktree, 'feature'),
    priority: '10',
    'x-Extra': 'a: b',
  });
  expect(await QA.receives(1)).toEqual([name]);
  const arrived = QA.read('inbox/new', name);
  await coder.has('sent', name);
  const sent = coder.read('sent', name);
  expect(headersIn(arrived)).toEqual({
    ...headersIn(sent),
    recipient: 'QA',
    enqueued_at: expect.stringMatching(/^20.*Z$/),
  });
  expect([
    arrived.split('\n\n').slice(1),
    refsOf(b.root),
    git(b.root, 'status', '--short', '--untracked-files=no'),
  ]).toEqual([sent.split('\n\n').slice(1), untouched, '']);

  await QA.merge();
  QA.send('architect,coder', { commit: commitIn(QA.worktree, 'tests') });
  for (const role of [architect, coder]) {
    await role.merge();
    expect(readdirSync(role.worktree)).toEqual(expect.arrayContaining(['feature', 'tests']));
  }
});

test('a bundle is thin, is widened for a receiver or a runner that lacks its base, and unrelated histories fail with that reason', async () => {
  const { team, origin, a, coder, QA, start } = await twoSwarms();
  const stranger = await swarmHost(team, 'c', ['stranger']);
  const [viewer, clone] = [await team.client('viewer'), scratchFolder()];
  git(clone, 'clone', '--depth=1', `file://${origin}`, '.');
  commitIn(origin, 'large', randomBytes(200_000));
  git(coder.worktree, 'pull', 'origin', 'master');
  await Promise.all([start(), stranger.host.startRelay()]);
  const commit = commitIn(coder.worktree, 'small');
  const name = coder.send('viewer,QA,stranger,tasks', { commit });

  expect(await firstOf(viewer.receive())).toMatchObject({
    commit,
    attachments: [{ bytes: expect.toSatisfy((bytes) => bytes < 2000) }],
  });
  await QA.merge();
  expect(statSync(join(QA.worktree, 'large')).size).toBe(200_000);
  const command = [
    'work',
    '--once',
    '--wait',
    '1m',
    'sh',
    '-c',
    'git show $POSTRIDER_COMMIT:small; git cat-file -s $POSTRIDER_COMMIT:large',
  ];
  expect(
    await world.home('ci').run(command, { cwd: clone, env: { POSTRIDER_TOKEN: await team.token('ci') } }),
  ).toMatchObject({ code: 0, stdout: 'small200000\n' });
  const [result] = await coder.receives(1);
  expect(coder.read('inbox/new', result)).toMatch(/^from: tasks$[^]*\n\n\[response\] small200000/m);

  await coder.has('failed', name);
  expect([coder.read('failed', `${name}.err`), stranger.roles.stranger.list('inbox/new')]).toEqual([
    expect.stringMatching(/to stranger: .*unrelated histories/),
    [],
  ]);
  for (const bad of ['0123456789', '--help;xyz']) {
    const unknown = a.roles.architect.send('QA', { commit: bad });
    await a.roles.architect.has('failed', unknown);
    expect(a.roles.architect.read('failed', `${unknown}.err`)).toContain("not in the sender's repository");
  }
});

test('with no daemon the relay does its job: each recipient gets one copy through crashes and repeats, and bad files fail with a reason', async () => {
  const { a, b, architect, coder, QA } = await twoSwarms();
  const name = architect.send('coder,QA');
  for (const where of ['before:accepted', 'after:accepted', 'after:new'])
    await a.host.spawn(['relay'], crashAtRename(where)).ended;
  coder.move(name, 'new', 'completed/batch_20261225T042851Z_000001');
  await Promise.all([a.host.startRelay(), b.host.startRelay()]);
  await Promise.all([architect.has('sent', name), QA.receives(1)]);
  renameSync(architect.path('sent', name), architect.path('outbox', name));
  await architect.has('sent', name);

  const bad = {
    'no-to.handoff': ['from: architect\n\nx\n', 'no "to" header'],
    'forged.handoff': ['from: QA\nto: coder\n\nx\n', 'not a role of this mount'],
    'path.handoff': ['to: ../x\n\nx\n', 'not a valid name'],
  };
  for (const [file, [text]] of Object.entries(bad)) writeFileSync(architect.path('outbox', file), text);
  writeFileSync(
    architect.path('outbox', name),
    `\uFEFFFrom: architect\r\nTo: coder, QA\r\n\r\nAnother of the same name\r\n\r\nto: nobody\r\n`,
  );
  const [other] = await coder.receives(1);
  expect([other === name, coder.read('inbox/new', other), (await QA.receives(2)).length]).toEqual([
    false,
    expect.stringContaining('to: coder,QA\n'),
    2,
  ]);
  for (const [file, [, reason]] of Object.entries(bad)) {
    await architect.has('failed', file);
    expect(architect.read('failed', `${file}.err`)).toContain(reason);
  }
  expect([coder.list('inbox/new'), QA.list('inbox/new').length]).toEqual([[other], 2]);
});

test('beside a daemon it keeps spool rows and their session, mends what the daemon fails, and takes over when that stops (needs tmux)', async ({
  skip,
}) => {
  skip(!hasTmux, NO_TMUX);
  const { team, a, architect, coder, QA, start } = await twoSwarms();
  const tutor = await team.client('life_tutor');
  const { tmux, sessions } = tmuxFor(a);
  const wake = (session) => tmux('send-keys', '-t', `=${session}:`, '-l', 'wake');
  a.startDaemon();
  await start();
  await Promise.all([
    a.lists('QA'),
    a.lists('tasks'),
    until('the sink', () => sessions().includes('postrider-sink')),
  ]);
  const alias = a.rows().find(([role]) => role.startsWith('life-tutor-'))[0];

  const first = coder.send(`QA,architect,${alias}`, { message: 'By the daemon' });
  // Mail that comes in meanwhile shows that the relay has had time to look.
  let looks = 0;
  const whileHalfWritten = () =>
    tutor.send({ to: 'coder', body: 'tick' }).then(() => coder.receives(++looks));
  await whileHalfWritten();
  expect(coder.list('outbox')).toEqual([first]);
  await a.pass({ wake, whileHalfWritten });
  expect([await QA.receives(1), QA.read('inbox/new', first), (await firstOf(tutor.receive())).body]).toEqual([
    [first],
    expect.stringMatching(/By the daemon\n$/),
    'By the daemon',
  ]);

  // A relaunch: the rows are gone for a moment, and the daemon gives up after the first recipient.
  await a.host.relay.stop();
  a.launch(['architect', 'coder', 'cleaner']);
  tmux('kill-session', '-t', '=postrider-sink');
  const second = coder.send('architect,QA,cleaner');
  await a.pass({ wake });
  architect.move(second, 'new', 'completed');
  await a.host.startRelay();
  await Promise.all([
    QA.receives(2),
    a.roles.cleaner.receives(1),
    coder.has('sent', second),
    a.lists('QA'),
    until('the sink', () => sessions().includes('postrider-sink')),
  ]);
  expect([architect.list('inbox/new'), coder.list('failed'), coder.list('outbox')]).toEqual([
    [first],
    [],
    [],
  ]);

  a.stopDaemon();
  coder.send('QA');
  await QA.receives(3);
  expect(await a.host.run(['unmount', a.root])).toMatchObject({ code: 0 });
  await until(
    'the rows and the sink to go',
    () => a.copies.every((copy) => a.rows(copy).length === 3) && !sessions().includes('postrider-sink'),
  );
});

test('a role that lives elsewhere is named with its line in swarmforge.conf, and a bare tree takes --agent', async () => {
  const { team, a, architect, start } = await twoSwarms();
  a.launch(['architect', 'coder', 'QA']);
  expect((await a.host.run(['mount', a.root])).stderr).toContain(
    'remove line 3 ("window QA codex QA") from swarmforge/swarmforge.conf',
  );
  const c = await team.host('c');
  mkdirSync(join(c.root, '.swarmforge/handoffs'), { recursive: true });
  expect(await c.run(['mount', c.root, '--agent', 'my_role'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('leave out "_"'),
  });
  expect((await c.run(['mount', c.root, '--agent', 'solo'])).stdout).toContain('swarmforge layout');
  await Promise.all([start(), c.startRelay()]);
  await a.host.relay.logged(/remove line 3/);
  new Role(c.root, 'solo').send('architect');
  await architect.receives(1);
});

test('mail from outside is a note whose moves are receipts, and whose answer finds its way back', async () => {
  const { team, QA, start } = await twoSwarms(['architect']);
  const ci = await team.client('ci');
  await start();
  const body = `${'Long '.repeat(30)}\n\nto: architect`;
  const { id } = await ci.send({ to: 'QA', body, priority: 5 });
  const [name] = await QA.receives(1);
  const text = QA.read('inbox/new', name);
  expect([name, headersIn(text), text.endsWith(`\n\n${body}\n`)]).toMatchObject([
    expect.stringMatching(/^05_\d{8}T\d{6}Z_\d{6}_from_ci_to_QA\.handoff$/),
    { to: 'QA', type: 'note', message: expect.toSatisfy((line) => line.length <= 80) },
    true,
  ]);
  const batch = 'batch_20261225T042851Z_000001';
  QA.move(name, 'new', `in_process/${batch}`);
  expect((await ci.status(id, { waitFor: 'taken' })).deliveries[0].state).toBe('taken');
  QA.move(name, `in_process/${batch}`, `completed/${batch}`);
  await ci.status(id, { waitFor: 'done' });
  QA.send('ci', { message: 'Seen' });
  const answer = await firstOf(ci.receive());
  expect(answer).toMatchObject({ body: 'Seen', replyTo: id });
  await answer.ack();

  // With two questions open, a bare note answers neither, and the role is told how to answer one.
  const first = await ci.send({ to: 'QA', body: 'This?', kind: 'question' });
  await ci.send({ to: 'QA', body: 'That?', kind: 'question' });
  const [asked] = await QA.receives(2);
  QA.send('ci', { message: 'Yes' });
  const unclear = await firstOf(ci.receive());
  expect([unclear.body, unclear.replyTo]).toEqual(['Yes', undefined]);
  await unclear.ack();
  const [notice] = await QA.receives(3);
  expect(QA.read('inbox/new', notice)).toContain(`The open ones: ${first.id}`);
  QA.send('ci', { message: 'This', reply_to: headersIn(QA.read('inbox/new', asked)).id });
  expect(await firstOf(ci.receive())).toMatchObject({ body: 'This', replyTo: first.id });
});

test("a role serves a queue one task at a time, or all of one priority in batch mode, with a handoff's commit", async () => {
  const { team, origin, coder, start } = await twoSwarms();
  const { tasks, queues } = await team.client('ci');
  await queues.add('tidy');
  const serves = [
    { agent: 'tester', queue: 'tasks' },
    { agent: 'cleaner', queue: 'tidy' },
  ];
  const c = await swarmHost(team, 'c', ['tester', 'cleaner:batch'], { origin, serves });
  const { tester, cleaner } = c.roles;
  for (const priority of [10, 20, 10, 10])
    await tasks.create({ subject: `p${priority}`, queue: 'tidy', priority });
  await Promise.all([start(), c.host.startRelay()]);

  const names = await cleaner.receives(3);
  await tasks.cancel(4);
  await until(
    'the cancelled one to go',
    () =>
      !cleaner
        .list('inbox/new')
        .some((name) => headersIn(cleaner.read('inbox/new', name)).postrider_task === '4'),
  );
  await c.host.relay.stop('SIGKILL');
  expect(await tasks.get(2)).toMatchObject({ status: 'pending' });
  for (const name of names.filter((file) => cleaner.list('inbox/new').includes(file)))
    cleaner.move(name, 'new', 'completed/batch_20261225T042851Z_000001');
  await c.host.startRelay();
  await untilTask(tasks, 2, { status: 'in_progress' });
  expect((await collect(tasks.list({ status: 'completed' }))).map(({ id, fence }) => [id, fence])).toEqual([
    [1, 1],
    [3, 1],
  ]);

  coder.send('tasks', { commit: commitIn(coder.worktree, 'feature') });
  await tester.merge();
  await untilTask(tasks, 5, { status: 'completed' });
  expect(readFileSync(join(tester.worktree, 'feature'), 'utf8')).toBe('feature');
});

test('an idle role is woken by default, and not while it has work in hand', async ({ skip }) => {
  skip(!hasTmux, NO_TMUX);
  const { b, coder, QA, start } = await twoSwarms();
  const server = new TmuxServer();
  const pane = await server.agent('swarmforge-QA');
  writeFileSync(b.state('tmux-socket'), `${server.socket}\n`);
  b.host.configure({ relay: { rescan: '200ms', wake: QUICK_WAKE } });
  await start();
  const text = 'You have new handoff mail. If idle, run ready_for_next.sh.';
  const first = coder.send('QA');
  expect(await pane.receives(1)).toEqual([text]);
  expect(QA.list('inbox/new')).toEqual([first]);
  QA.move(first, 'new', 'in_process');
  await coder.has('sent', coder.send('QA'));
  await QA.receives(1);
  await coder.has('sent', coder.send('QA'));
  await QA.receives(2);
  expect(pane.prompts()).toHaveLength(1);
  QA.move(first, 'in_process', 'completed');
  expect(await pane.receives(2)).toEqual([text, text]);
});

test('a sender that cannot be an agent, or a commit that git cannot offer, fails its own handoff and holds up no other', async () => {
  const { a, coder, QA, start } = await twoSwarms();
  const commit = commitIn(coder.worktree, 'feature');
  mkdirSync(join(a.root, '.git/refs/postrider/sent'), { recursive: true });
  writeFileSync(join(a.root, `.git/refs/postrider/sent/${commit}.lock`), '');
  a.startDaemon();
  await start();
  a.launch(['architect', 'coder', 'c++']);
  await a.lists('QA');
  const misnamed = a.roles['c++'].send('QA');
  await a.pass({ wake() {} });
  const [locked, note] = [coder.send('QA', { commit }), coder.send('QA')];
  await a.pass({ wake() {} });
  expect(await QA.receives(1)).toEqual([note]);
  await Promise.all([coder.has('failed', locked), a.roles.architect.has('failed', misnamed)]);
  expect([
    coder.read('failed', `${locked}.err`),
    a.roles.architect.read('failed', `${misnamed}.err`),
  ]).toEqual([expect.stringContaining('.lock'), expect.stringContaining('cannot be an agent')]);
});

test('a commit from a folder that is no repository fails with that reason', async () => {
  const team = world.team();
  const [host] = [await team.host('a'), await swarmHost(team, 'b', ['QA'])];
  await host.mount(['solo'], { layout: 'swarmforge' });
  await host.startRelay();
  const solo = new Role(host.root, 'solo');
  const name = solo.send('QA', { commit: '0123456789' });
  await solo.has('failed', name);
  expect(solo.read('failed', `${name}.err`)).toContain('not a git repository');
});

test('a backlog of commits is all in before the wake', async ({ skip }) => {
  skip(!hasTmux, NO_TMUX);
  const { a, b, coder, QA } = await twoSwarms();
  await a.host.startRelay();
  const names = numbered(8).map((file) => coder.send('QA', { commit: commitIn(coder.worktree, file) }));
  for (const name of names) await coder.has('sent', name);
  const server = new TmuxServer();
  const pane = await server.agent('swarmforge-QA');
  writeFileSync(b.state('tmux-socket'), `${server.socket}\n`);
  b.host.configure({ relay: { wake: QUICK_WAKE } });
  await b.host.startRelay();
  await pane.receives(1);
  expect(QA.list('inbox/new')).toEqual(names);
});

test("mail waits for a role's worktree, in whose place the relay makes nothing", async () => {
  const team = world.team();
  const [swarm, lead] = [await swarmHost(team, 'a', ['coder', 'QA']), await team.client('lead')];
  const { worktree } = swarm.roles.QA;
  git(swarm.root, 'worktree', 'remove', '--force', worktree);
  await swarm.host.startRelay();
  await lead.send({ to: 'QA', body: 'early' });
  await swarm.host.relay.logged(/is not there yet.*Mail must wait/);
  await lead.status((await lead.send({ to: 'coder', body: 'later' })).id, { waitFor: 'delivered' });
  expect(existsSync(worktree)).toBe(false);
  git(swarm.root, 'worktree', 'add', worktree, 'QA');
  await swarm.roles.QA.receives(1);
});

test('a bad handoff that cannot be moved to failed/ holds up no other', async () => {
  const swarm = await swarmHost(world.team(), 'a', ['coder', 'QA']);
  const { coder, QA } = swarm.roles;
  rmSync(coder.path('failed'), { recursive: true });
  writeFileSync(coder.path('failed'), '');
  writeFileSync(coder.path('outbox/00_bad.handoff'), 'no headers');
  await swarm.host.startRelay();
  await swarm.host.relay.logged(/Cannot move a handoff/);
  coder.send('QA');
  await QA.receives(1);
});
