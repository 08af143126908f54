// What becomes of a session's own files, and of the lead's mail, when a project's mount comes, is renamed or goes.
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { LeadInbox } from '../../../dist/agents/claude/lead/lead-inbox.js';
import { SessionLinks } from '../../../dist/agents/claude/lead/session-links.js';
import { adoptOpenTasks } from '../../../dist/agents/claude/lead/task-adoption.js';
import { locationOf, projectMountAt } from '../../../dist/agents/claude/places.js';
import { connectingEdits, disconnectingEdits } from '../../../dist/agents/claude/setup/settings-edits.js';
import { instanceOf } from '../../../dist/platform/process/processes.js';
import { newUser } from '../../setup/projects.js';
import { scratchFolder, sharedWorld } from '../../support/hooks.js';

const world = sharedWorld();

function write(path, value) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, JSON.stringify(value));
}
const read = (path) => JSON.parse(readFileSync(path, 'utf8'));
const task = (subject, more) => ({
  subject,
  description: '',
  status: 'pending',
  blocks: [],
  blockedBy: [],
  ...more,
});
const writeTasks = (folder, tasks) =>
  Object.entries(tasks).forEach(([id, fields]) => write(join(folder, `${id}.json`), { id, ...fields }));
const mail = (text) => ({ from: 'ci', text, timestamp: '2026-01-01T00:00:00.000Z', read: false });
const bodiesIn = (paths) => new LeadInbox(paths).messages().map(({ body }) => body);

/** This process stands in for the client. */
function newSession() {
  const [root, home] = [scratchFolder(), scratchFolder()];
  vi.stubEnv('CLAUDE_CONFIG_DIR', root);
  onTestFinished(() => void vi.unstubAllEnvs());
  const mount = projectMountAt(locationOf({ home, team: 'demo', agent: 'shop' }));
  for (const which of ['inboxes', 'tasks']) mkdirSync(mount.paths.folder(which), { recursive: true });
  const [team, tasks] = ['teams', 'tasks'].map((name) => join(root, name, 'session-1a2b3c4d'));
  const leadProcess = { pid: process.pid, procStart: instanceOf(process.pid).split(' ').at(-1) };
  write(join(team, 'config.json'), { leadProcess, members: [{ name: 'team-lead' }] });
  const link = () => new SessionLinks(mount, process.pid).follow('1a2b3c4d-0000');
  return { paths: mount.paths, team, tasks, link };
}

test("a session's open tasks join the board, and none of its files is deleted", async () => {
  const { paths, tasks, link } = newSession();
  const board = paths.folder('tasks');
  writeTasks(board, { 1: task('On the board') });
  write(join(board, '.highwatermark'), 4);
  writeTasks(tasks, {
    1: task('Done', { status: 'completed' }),
    2: task('First', { blocks: ['3'] }),
    3: task('Second', { blockedBy: ['1', '2'] }),
  });
  writeFileSync(join(tasks, '4.json'), '{ broken');
  await link();

  expect(realpathSync(tasks)).toBe(board);
  expect(readdirSync(board).sort()).toEqual(['.highwatermark', '1.json', '5.json', '6.json']);
  expect(read(join(board, '6.json'))).toEqual({ id: '6', ...task('Second', { blockedBy: ['5'] }) });
  const kept = readdirSync(dirname(tasks)).find((name) => name.includes('.before-postrider-'));
  expect(readdirSync(join(dirname(tasks), kept)).sort()).toEqual(['1.json', '2.json', '3.json', '4.json']);
});

test('no task is adopted twice, after a crash or from a list that showed the board', async () => {
  const [from, to] = [scratchFolder(), scratchFolder()];
  writeTasks(from, {
    1: task('Shown'),
    2: task('Copied'),
    3: task('Copied'),
    4: task('Last', { blockedBy: ['2'] }),
  });
  writeTasks(to, { 1: task('Shown', { status: 'completed' }), 7: task('Copied') });
  await adoptOpenTasks(from, to);
  await adoptOpenTasks(from, to);
  expect(readdirSync(to).sort()).toEqual(['1.json', '7.json', '8.json', '9.json']);
  expect(read(join(to, '9.json'))).toMatchObject({ subject: 'Last', blockedBy: ['7'] });
});

test('mail that a failed try at linking had set aside is kept', async () => {
  const { paths, team, link } = newSession();
  write(`${team}.postrider/inboxes/team-lead.json`, [mail('set aside')]);
  write(`${team}/inboxes/team-lead.json`, [mail('written since')]);
  await link();
  expect(bodiesIn(paths)).toEqual(['set aside', 'written since']);
  expect(readdirSync(dirname(team))).toEqual(['session-1a2b3c4d']);
});

test('the lead gets what a relay of an earlier release has delivered under its --as name', async () => {
  const { paths } = newSession();
  write(paths.inboxOf('shop'), [mail('earlier')]);
  write(paths.deliveriesOf('team-lead'), [mail('later')]);
  expect(bodiesIn(paths)).toEqual(['earlier', 'later']);
  const inbox = new LeadInbox(paths);
  await inbox.remove(inbox.messages().map(({ identity }) => identity));
  expect(bodiesIn(paths)).toEqual([]);
});

test('unread mail follows a new --as name, and --undo removes only our links', async () => {
  const user = await newUser(world);
  const mountOf = (agent) =>
    projectMountAt(locationOf({ home: user.host.env.POSTRIDER_HOME, team: user.team.name, agent }));
  async function setup(...flags) {
    const { code, stdout, stderr } = await user.run('shop', ['setup', 'claude', ...flags]);
    expect(code, stderr).toBe(0);
    return stdout;
  }
  await setup('--as', 'old');
  write(mountOf('old').paths.deliveriesOf('team-lead'), [mail('unread')]);
  await setup('--as', 'new');
  const { paths, lead } = mountOf('new');
  expect([bodiesIn(mountOf('old').paths), bodiesIn(paths)]).toEqual([[], ['unread']]);
  expect((await user.agents()).filter((name) => /^(old|new)$/.test(name))).toEqual(['new']);

  const links = ['ours', 'theirs'].map((name) => user.path(`.claude/tasks/${name}`));
  writeTasks(links[1], { 1: task('Private') });
  symlinkSync(paths.folder('tasks'), links[0]);
  await lead.write({ version: 1, pid: process.pid, instance: 'one that has ended', links });
  expect(await setup('--undo')).toMatch(/still holds 1 unread message/);
  expect([...links, paths.folder('tasks')].map(existsSync)).toEqual([false, true, true]);
}, 60_000);

test("a server of the user's own that is named postrider is neither replaced nor removed", () => {
  const [root, folder] = [dirname(dirname(newSession().team)), scratchFolder()];
  const mcpServers = { postrider: { command: 'postrider', args: ['mcp'], env: { MINE: '1' } } };
  write(join(root, '.claude.json'), { projects: { [folder]: { mcpServers } } });
  const project = {
    home: scratchFolder(),
    client: 'claude',
    folder,
    postrider: ['postrider'],
    team: 'demo',
    agent: 'shop',
  };
  expect(() => connectingEdits(project)).toThrow(/\.claude\.json/);
  const [{ before, after }] = disconnectingEdits(project);
  expect([after, before]).toEqual([before, expect.stringContaining('MINE')]);
});
