import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { AdminClient } from '../../dist/client/admin-client.js';
import { HubHome } from '../../dist/hub/node/hub-home.js';
import { HostHome, tokenOf } from '../../dist/config/host-home.js';
import { layoutNamed } from '../../dist/layouts/registry.js';
import { mountFolder } from '../../dist/host/mounting.js';
import { ownWorld, sharedWorld } from '../support/hooks.js';
import { until } from '../support/wait.js';

const world = sharedWorld();
const teamsOf = ({ home }) => new HubHome(home).teams();
const holders = (team) =>
  Object.fromEntries(
    teamsOf(world.hub)
      .find(({ name }) => name === team.name)
      .agents.flatMap(({ type, name, host }) => (type === 'folder' ? [[name, host]] : [])),
  );

test('a mount whose folder is refused registers no agent, and takes none over', async () => {
  const team = world.team();
  const [a] = [await team.host('a'), await team.host('b', ['bob'])];
  mkdirSync(a.root, { recursive: true });
  symlinkSync(world.folder, join(a.root, 'teams'));
  const args = [
    'mount',
    a.root,
    '--layout',
    'claude-teams',
    '--agent',
    'team-lead',
    '--agent',
    'bob',
    '--takeover',
  ];
  expect(await a.run(args)).toMatchObject({ code: 4, stderr: expect.stringContaining('symbolic link') });
  expect([holders(team), new HostHome(a.home).mounts()]).toEqual([{ bob: 'b' }, []]);
});

test('a mount that fails removes the folders that it made, and no others', async () => {
  const team = world.team();
  const [a] = [await team.host('a'), await team.host('b', ['bob'])];
  await expect(a.mount(['amy', 'bob'], { folder: join(a.root, 'deep/er') })).rejects.toMatchObject({
    reason: 'name_held',
    subject: 'bob',
  });
  expect(existsSync(a.root)).toBe(false);
  mkdirSync(join(a.root, 'empty'), { recursive: true });
  writeFileSync(join(a.root, 'zoe'), 'a file');
  await expect(a.mount(['amy', 'zoe'])).rejects.toThrow('must be a folder');
  expect([readdirSync(a.root).sort(), holders(team)]).toEqual([['empty', 'zoe'], { bob: 'b' }]);
});

test('a mount that fails after its claim frees only the names that it gained', async () => {
  const team = world.team();
  const a = await team.host('a', ['alice']);
  rmSync(join(a.home, 'mounts.json'));
  const home = new HostHome(a.home);
  home.saveRoster = () => Promise.reject(new Error('no room'));
  const admin = new AdminClient({ token: a.token });
  const request = { folder: a.root, layout: layoutNamed('plain'), agents: ['alice', 'amy'], takeover: false };
  await expect(
    mountFolder({ home, membership: a.membership, admin }, request).finally(() => admin.close()),
  ).rejects.toThrow('no room');
  expect(holders(team)).toEqual({ alice: 'a' });
});

test('mount and unmount name only the agents that the host still holds', async () => {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice', 'bob', 'cy']), await team.host('b')];
  await a.mount([], { serves: [{ agent: 'bob', queue: 'tasks' }] });
  await b.mount(['bob'], { takeover: true });
  const { stdout, stderr } = await a.run(['mount', a.root, '--agent', 'alice', '--json']);
  expect(JSON.parse(stdout)).toMatchObject({ agents: ['alice', 'cy'], serves: [] });
  expect(stderr).toContain('Left out: "bob"');
  await b.mount(['cy'], { takeover: true });
  expect(JSON.parse((await a.run(['unmount', a.root, '--json'])).stdout).agents).toEqual(['alice']);
  expect(holders(team)).toEqual({ bob: 'b', cy: 'b' });
});

test('join says that its invitation is empty, and keeps no keys for one that is refused', async () => {
  const [team, home] = [world.team(), world.home('newcomer')];
  for (const args of [['join', ''], ['join']])
    expect(await home.run(args)).toMatchObject({ code: 2, stderr: expect.stringContaining('is empty') });
  expect(existsSync(home.home)).toBe(false);
  const invitation = await world.hub.admin().invite(team.name, 'a');
  await world.hub.admin().revoke(team.name, { name: 'a', keepNames: false });
  expect((await home.run(['join', invitation])).stderr).toContain('used, expired or unknown');
  expect(JSON.parse(readFileSync(join(home.home, 'host.json'), 'utf8')).joining).toEqual([]);
});

test('a token or an invitation that is refused leaves no new team, and a team that is in use stays', async () => {
  const admin = world.hub.admin();
  const token = { team: 'fresh', agent: 'ci', takeover: false };
  await expect(admin.createToken({ ...token, queues: ['nope'] })).rejects.toThrow('no queue');
  await expect(admin.invite('fresh', 'hub')).rejects.toThrow('already');
  expect(teamsOf(world.hub).map(({ name }) => name)).not.toContain('fresh');
  await Promise.allSettled([admin.invite('fresh', 'hub'), admin.createTeam('fresh')]);
  const membership = new HostHome(world.hub.home).memberships().find(({ team }) => team === 'fresh');
  const lead = world.client({ token: tokenOf(membership) });
  await lead.tasks.create({ subject: 'kept' });
  await admin.abandonTeam('fresh');
  expect(await lead.tasks.get(1)).toMatchObject({ subject: 'kept' });
});

test('a command that has made its team and then fails takes the team back', async () => {
  for (const args of [
    ['mount', world.hub.root, '--serve', 'dev=nope'],
    ['send', 'nobody', 'hi'],
  ]) {
    expect((await world.hub.run([...args, '--team', 'typo'])).code).not.toBe(0);
    expect(teamsOf(world.hub).map(({ name }) => name)).not.toContain('typo');
  }
});

test('an invitation that times out leaves no team, and works when it is tried again', async () => {
  const { hub } = await ownWorld({ client: { timeout: '1s' } });
  process.kill(hub.serverPid(), 'SIGSTOP');
  try {
    expect((await hub.run(['invite', 'a', '--team', 'late'])).code).not.toBe(0);
    await hub.child.logged(/Created a team/);
    await until(
      'the team to go',
      () => teamsOf(hub).length + new HostHome(hub.home).memberships().length === 0,
    );
  } finally {
    process.kill(hub.serverPid(), 'SIGCONT');
  }
  expect(await hub.admin().invite('late', 'a')).toMatch(/^pri_/);
});
