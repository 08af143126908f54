// The lead of a project that was set up, with a stand-in for the client. test/agents/ has the same with the real one.
import { randomUUID } from 'node:crypto';
import { existsSync, lstatSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { claudeHost, StandIn } from '../../support/claude-stand-in.js';
import { scratchFolder, sharedWorld } from '../../support/hooks.js';
import { Child } from '../../support/processes.js';
import { until, untilTask } from '../../support/wait.js';

const WINDOW = fileURLToPath(new URL('window-process.js', import.meta.url));
const world = sharedWorld({ limits: { loopReplies: 2 } });

async function newUser(team) {
  const host = await team.host('laptop');
  host.configure({ relay: { rescan: '200ms' } });
  const home = scratchFolder();
  const [root, cwd] = [join(home, 'c'), join(home, 'project')];
  mkdirSync(join(cwd, '.claude'), { recursive: true });
  const env = { HOME: home, CLAUDE_CONFIG_DIR: root };

  async function setup(...flags) {
    const { code, stdout, stderr } = await host.run(['setup', 'claude', ...flags], { cwd, env });
    expect(code, stderr).toBe(0);
    return stdout;
  }

  async function open(more = {}) {
    const session = randomUUID();
    const child = new Child([WINDOW], { cwd, ipc: true, env: { ...env, SESSION: session, ...more } });
    world.children.push(child);
    await child.ready();
    const files = new StandIn(root, `session-${session.slice(0, 8)}`, 'team-lead');
    const record = join(root, 'sessions', `${child.process.pid}.json`);
    return Object.assign(files, {
      child,
      heard: (pattern) => child.stdout.match(pattern) ?? [],
      hears: (text) => until(`the session to hear ${text}`, () => child.stdout.includes(text)),
      isLinked: () => lstatSync(files.taskFolder, { throwIfNoEntry: false })?.isSymbolicLink() ?? false,
      setStatus: (status) =>
        writeFileSync(record, JSON.stringify({ ...JSON.parse(readFileSync(record)), status })),
    });
  }
  return { host, root, cwd, setup, open };
}

const untilState = (client, name, state) =>
  until(`${name} to be ${state}`, async () =>
    (await client.agents()).some((one) => one.name === name && one.state === state),
  );

test('mail is heard once and tasks carry over, whatever windows and teammates come and go', async () => {
  const team = world.team();
  const [user, ci] = [await newUser(team), await team.client('ci')];
  const other = await claudeHost(team, 'b', 'team-lead');
  expect(await user.setup('--as', 'shop')).toMatch(/No relay is running/);
  await Promise.all([user.host.startRelay(), other.host.startRelay()]);
  const untilIs = ({ id }, state) =>
    ci
      .status(id, { waitFor: state, waitMs: 30_000 })
      .then(({ deliveries }) => expect(deliveries[0].state).toBe(state));

  await user.host.untilTeamIsHealthy();
  await untilState(ci, 'shop', 'offline');
  const first = await user.open({ DEAF: '1' });
  await until('the links', first.isLinked);
  const task = first.createTask('Open', { owner: 'team-lead', status: 'in_progress' });
  const onBoard = await untilTask(ci.tasks, task, { owner: 'shop', status: 'in_progress' });
  const queued = await ci.send({ to: 'shop', body: 'mail queued' });
  await first.hears('mail queued');
  await user.host.relay.stop();
  first.send('ci', 'last words');
  await first.child.stop('SIGKILL');

  const lead = await user.open();
  await lead.hears('mail queued');
  await user.host.startRelay();
  await untilIs(queued, 'taken');
  const { value: last } = await ci.receive()[Symbol.asyncIterator]().next();
  expect([last.from, last.body, existsSync(first.teamFolder)]).toEqual(['shop', 'last words', false]);
  await lead.sees(task, { owner: 'team-lead', status: 'in_progress' });

  // The team's other lead has the name that this client gives its own.
  other.send('shop', 'mail from afar');
  await lead.hears('mail from afar');
  const [alias] = lead.heard(/team-lead--\w+/);
  await lead.lists(alias);
  lead.send(alias, 'an answer');
  expect((await other.gets('an answer')).from).toBe('shop');

  const second = await user.open();
  await untilState(ci, 'shop-2', 'idle');
  lead.setStatus('busy');
  await untilState(ci, 'shop', 'working');
  await untilIs(await ci.send({ to: 'shop', body: 'mail while busy' }), 'delivered');
  const request = { type: 'permission_request', request_id: '1', agent_id: 'team-lead' };
  other.send('shop', request);
  await until('the problem', async () =>
    (await ci.teamStatus()).problems.some(({ code }) => code === 'request_unshown'),
  );
  expect(lead.heard(/while busy/)).toEqual([]);
  lead.setStatus('idle');
  await lead.hears('a permission request from');

  const withMembers = (change) =>
    lead.editConfig((config) => ({ ...config, members: change(config.members) }));
  withMembers((members) => [...members, { name: 'helper', backendType: 'in-process' }]);
  await lead.gets('permission_request');
  lead.as('helper').send('team-lead', 'mail polled');
  await untilIs(await ci.send({ to: 'shop', body: 'mail beside' }), 'taken');
  expect(lead.poll().map(({ from }) => from)).toEqual([alias, 'helper']);
  lead.as('helper').send('team-lead', 'mail left');
  withMembers((members) => members.filter(({ name }) => name !== 'helper'));
  await lead.hears('mail left');

  let replyTo;
  lead.setStatus('busy');
  await untilState(ci, 'shop', 'working');
  for (const body of ['loop', 'loop', 'loop', 'mail paused'])
    replyTo = (await ci.send({ to: 'shop', body, replyTo })).id;
  const unpaused = await ci.send({ to: 'shop', body: 'mail apart' });
  await untilIs(unpaused, 'delivered');
  lead.setStatus('idle');
  await untilIs(unpaused, 'taken');
  expect(lead.heard(/mail paused/)).toEqual([]);
  await ci.threads.resume(replyTo);
  await lead.hears('mail paused');

  // The relay renews the claim at its start.
  const unchanged = { ...onBoard, updatedAt: expect.any(String) };
  const all = ['queued', 'from afar', 'while busy', 'beside', 'left', 'apart', 'paused'];
  expect(lead.heard(/(?<=\\nmail )[a-z ]+/g)).toEqual(all);
  expect([second.heard(/heard/), second.isLinked(), await ci.tasks.get(task)]).toEqual([
    [],
    false,
    unchanged,
  ]);
}, 120_000);

test.runIf(process.platform === 'linux')(
  'setup takes over from a mount, and is undone; status then sends a plain lead back to it',
  async () => {
    const team = world.team();
    const [user, ci] = [await newUser(team), await team.client('ci')];
    await user.host.mount(['team-lead'], { folder: user.root, layout: 'claude-teams' });
    await user.host.startRelay();
    const settings = join(user.cwd, '.claude/settings.local.json');
    const own = '{\n  // Mine\n  "env": { "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1" }\n}\n';
    writeFileSync(settings, own);
    const earlier = new StandIn(user.root, team.name, 'team-lead');
    await ci.send({ to: 'team-lead', body: 'unread before' });
    await earlier.gets('unread before');

    await user.setup();
    const lead = await user.open();
    await lead.hears('unread before');
    expect(earlier.inbox()).toEqual([]);
    await user.setup('--undo');
    expect([
      readFileSync(settings, 'utf8'),
      (await ci.agents()).some(({ name }) => name === 'team-lead'),
    ]).toEqual([own, false]);

    await lead.child.stop();
    await user.host.mount(['team-lead'], { folder: user.root, layout: 'claude-teams' });
    const record = { pid: process.pid, sessionId: randomUUID(), cwd: user.cwd, startedAt: Date.now() };
    const procStart = readFileSync('/proc/self/stat', 'utf8').split(') ').at(-1).split(' ')[19];
    writeFileSync(
      join(user.root, 'sessions', `${process.pid}.json`),
      JSON.stringify({ ...record, procStart }),
    );
    const { fix } = await until('the problem', async () =>
      (await ci.teamStatus()).problems.find(({ code }) => code === 'lead_outside_team'),
    );
    expect(fix).toContain('postrider setup claude');
  },
  60_000,
);
