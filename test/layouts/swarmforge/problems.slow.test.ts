import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { syncRows } from '../../../dist/layouts/swarmforge/remote-role-rows.js';
import { Swarm as SwarmFiles } from '../../../dist/layouts/swarmforge/swarm.js';
import { BotBus } from '../../support/bot-bus.js';
import { scratchFolder, sharedWorld } from '../../support/hooks.js';
import { commitIn, git, headersIn, newRepository, Swarm, swarmHost } from '../../support/swarm-stand-in.js';
import { hasTmux, NO_TMUX, QUICK_WAKE, TmuxServer } from '../../support/tmux.js';
import { firstOf, until } from '../../support/wait.js';

const world = sharedWorld();

/** Waits for exactly these problems, unread mail aside, and returns them. */
function untilProblems(host, ...codes) {
  const client = world.client({ token: host.token });
  const look = async () => {
    const all = (await client.teamStatus({ patienceMs: 0 })).problems;
    const problems = all.filter(({ code }) => code !== 'not_reading');
    return String(problems.map(({ code }) => code).sort()) === String(codes) && problems;
  };
  return until(`the problems ${codes}`, look, { everyMs: 200 });
}

test('a pid file that names a stranger holds up no handoff, and is a problem until it is gone', async () => {
  const swarm = await swarmHost(world.team(), 'a', ['coder', 'QA']);
  swarm.writePid(process.pid);
  await swarm.host.startRelay();
  const name = swarm.roles.coder.send('QA');
  expect(await swarm.roles.QA.receives(1)).toEqual([name]);
  const [{ text, fix }] = await untilProblems(swarm.host, 'stale_pid_file');
  expect([text, fix]).toEqual([
    expect.stringContaining(`process ${process.pid}`),
    expect.stringContaining('rm '),
  ]);
  swarm.stopDaemon();
  await untilProblems(swarm.host);
});

test('a daemon keeps the outboxes for as long as handoffs leave, and its own even when they do not', () => {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => vi.useRealTimers());
  const swarm = new Swarm(scratchFolder());
  const { daemon } = new SwarmFiles(swarm.root);
  function after(...listings) {
    for (const paths of listings) {
      vi.advanceTimersByTime(60_000);
      daemon.noteWaiting(paths);
    }
    return [daemon.isRunning, ...daemon.problems().map(({ code }) => code)];
  }
  swarm.writePid(process.pid);
  expect(after([], [], ['a', 'b', 'c'], ['b', 'c'], ['c'])).toEqual([true]);
  expect(after(['c', 'd'])).toEqual([false, 'stale_pid_file']);

  swarm.startDaemon();
  expect(after(['c'], ['c'])).toEqual([true, 'daemon_stalled']);
  expect(after([])).toEqual([true]);
  swarm.stopDaemon();

  swarm.startDaemon(scratchFolder());
  expect(after(['c'], ['c'])).toEqual([false, 'stale_pid_file']);
  swarm.stopDaemon();
});

test("the dashboard's handoffs arrive as it signed them, here and elsewhere, with a daemon or without", async () => {
  const team = world.team();
  const [a, b] = [await swarmHost(team, 'a', ['architect', 'coder']), await swarmHost(team, 'b', ['QA'])];
  const [{ architect }, { QA }] = [a.roles, b.roles];
  await Promise.all([a.host.startRelay(), b.host.startRelay()]);
  await a.lists('QA');
  const signed = { from: '(New Task)', task: 'Checkout' };
  const first = architect.send('architect,QA', signed);
  await architect.has('sent', first);
  a.startDaemon();
  const second = architect.send('architect,QA', signed);
  await a.pass({ wake() {} });
  for (const role of [architect, QA]) {
    expect(await role.receives(2)).toEqual([first, second]);
    for (const name of [first, second]) expect(headersIn(role.read('inbox/new', name))).toMatchObject(signed);
  }
  expect(architect.list('failed')).toEqual([]);
  a.stopDaemon();
});

test.each([
  ['solo', 'QA solo'],
  ['architect coder cleaner', 'architect coder QA cleaner'],
  ['architect coder cleaner:back-one', 'architect QA coder cleaner'],
])("the relay's rows leave the pipeline %s its end", async (pipeline, expected) => {
  const swarm = new Swarm(scratchFolder());
  const rowOf = (spec) => spec.replace(/^(\w+):?/, `$1\t$1\t/project/$1\tsession\t$1\tcodex\ttask\t`);
  const own = pipeline.split(' ').map((spec) => `${rowOf(spec)}\n`);
  const path = swarm.state('roles.tsv');
  mkdirSync(swarm.state());
  // Last is where earlier releases put them.
  writeFileSync(
    path,
    `${own.join('')}QA\tnone\t${swarm.state('relay/QA')}\tpostrider-sink\tQA\tnone\ttask\n`,
  );
  await syncRows(new SwarmFiles(swarm.root), ['QA']);
  expect(swarm.rows(path).map(([role]) => role)).toEqual(expected.split(' '));
  await syncRows(new SwarmFiles(swarm.root), []);
  expect(readFileSync(path, 'utf8')).toBe(own.join(''));
});

test('a trimmed conf that git would commit is named by mount and by doctor, with the cure', async () => {
  const [team, origin] = [world.team(), newRepository(scratchFolder())];
  mkdirSync(join(origin, 'swarmforge'));
  commitIn(origin, 'swarmforge/swarmforge.conf', 'window coder codex master\nwindow QA codex QA\n');
  const a = await swarmHost(team, 'a', ['coder'], { origin });
  await team.token('QA');
  await a.host.startRelay();
  await a.lists('QA');
  const cure = 'git update-index --skip-worktree swarmforge/swarmforge.conf';
  const said = () =>
    Promise.all([['mount', a.root], ['doctor']].map(async (args) => (await a.host.run(args)).stdout));
  for (const text of await said()) expect(text).toContain(cure);
  git(a.root, ...cure.split(' ').slice(1));
  for (const text of await said()) expect(text).not.toContain(cure);
});

test('beside a daemon the sink is started once, and a role is woken only for what the relay delivers', async ({
  skip,
}) => {
  skip(!hasTmux, NO_TMUX);
  const team = world.team();
  const swarm = await swarmHost(team, 'a', ['architect', 'coder', 'QA', 'cleaner']);
  const [tmux, ci] = [new TmuxServer(), await team.client('ci')];
  const [coder, QA] = await Promise.all([tmux.agent('swarmforge-coder'), tmux.agent('swarmforge-QA')]);
  writeFileSync(swarm.state('tmux-socket'), `${tmux.socket}\n`);
  swarm.host.configure({ relay: { rescan: '200ms', wake: { ...QUICK_WAKE, repeat: '10m' } } });
  swarm.startDaemon();
  const relay = await swarm.host.startRelay({ env: tmux.env });
  await swarm.lists('ci');
  await swarm.host.untilTeamIsHealthy();

  swarm.roles.architect.send('coder');
  await swarm.pass({ wake() {} });
  // Two wakes of another role, one after the other, show that the relay has had time for this one.
  for (const count of [1, 2]) {
    await ci.send({ to: 'QA', body: 'tick', priority: 10 - count });
    await QA.receives(count);
  }
  expect([swarm.roles.coder.list('inbox/new').length, coder.prompts()]).toEqual([1, []]);
  await ci.send({ to: 'coder', body: 'Behind the other', priority: 99 });
  await coder.receives(1);
  expect(relay.stderr).not.toContain('Cannot keep the roster');
  swarm.stopDaemon();
});

test('stray files, a bad line of roles.tsv and a handoff that cannot be moved are problems, and hold up nothing', async () => {
  const swarm = await swarmHost(world.team(), 'a', ['coder', 'QA']);
  const { coder, QA } = swarm.roles;
  const name = coder.send('QA');
  const files = [`${name}.txt`, name.replace('.handoff', ' (1).handoff'), '00_bad.handoff'];
  for (const file of files) writeFileSync(coder.path('outbox', file), coder.read('outbox', name));
  writeFileSync(coder.path('outbox', files[2]), 'no headers');
  rmSync(coder.path('failed'), { recursive: true });
  symlinkSync('/nowhere', coder.path('failed'));
  const roles = readFileSync(swarm.state('roles.tsv'), 'utf8');
  writeFileSync(swarm.state('roles.tsv'), `cleaner, with commas\n${roles}`);
  await swarm.host.startRelay();
  await untilProblems(swarm.host, 'conflict_copy', 'handoff_stuck', 'roles_unreadable', 'stray_file');
  expect(await QA.receives(1)).toEqual([name]);

  for (const path of [coder.path('failed'), ...files.slice(0, 2).map((file) => coder.path('outbox', file))])
    rmSync(path);
  writeFileSync(swarm.state('roles.tsv'), roles);
  await untilProblems(swarm.host);
  expect(coder.list('failed')).toContain(files[2]);
});

test('a sender is told when its unread mail is deleted with the inbox of a role or a bot', async () => {
  const team = world.team();
  const [swarm, ci] = [await swarmHost(team, 'a', ['coder', 'QA']), await team.client('ci')];
  const bus = new BotBus(`${swarm.root}-bus`);
  await swarm.host.mount(['oper'], { layout: 'bot-bus', folder: bus.root });
  await swarm.host.startRelay();
  const { QA } = swarm.roles;
  const deliver = async (to) => {
    const { id } = await ci.send({ to, body: 'Read me' });
    await ci.status(id, { waitFor: 'delivered' });
    return id;
  };
  const read = await deliver('oper');
  bus.drain('oper');
  expect((await ci.status(read, { waitFor: 'taken' })).deliveries[0].state).toBe('taken');

  const deletions = {
    QA: () => git(QA.worktree, 'clean', '-xdf'),
    oper: () => execFileSync('rm', ['-r', join(bus.root, 'sessions/oper')]),
  };
  for (const [to, remove] of Object.entries(deletions)) {
    const id = await deliver(to);
    remove();
    const notice = await firstOf(ci.receive());
    await notice.ack();
    expect(notice).toMatchObject({
      kind: 'notice',
      replyTo: id,
      body: expect.stringContaining('was deleted'),
    });
    expect((await ci.status(id)).deliveries[0].state).not.toBe('taken');
  }
  await deliver('QA');
  expect(QA.list('inbox/new')).toHaveLength(1);
});

test("trace takes a handoff's own id, and shows each recipient's copy", async () => {
  const team = world.team();
  const swarm = await swarmHost(team, 'a', ['coder', 'QA']);
  await team.token('ci');
  await swarm.host.startRelay();
  await swarm.lists('ci');
  const name = swarm.roles.coder.send('QA,ci');
  await swarm.roles.coder.has('sent', name);
  const { id } = headersIn(swarm.roles.coder.read('sent', name));
  const trace = async () => (await swarm.host.run(['trace', id])).stdout;
  await until('a trace of both copies', async () => /^(?=.*\bQA\b)(?=.*\bci\b)/s.test(await trace()));
});
