import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { projectsIn, saveProject } from '../../dist/config/projects.js';
import { sharedWorld } from '../support/hooks.js';
import { until } from '../support/wait.js';
import { newUser } from './projects.js';

const world = sharedWorld();

test("tracked settings are never changed: the project's serve instead, and stay out of git status", async () => {
  const user = await newUser(world);
  user.write('.codex/config.toml', 'model = "x"\n');
  user.git('.codex', 'init', '-q', '-b', 'main');
  user.git('.codex', 'add', '.');
  user.write('blog/.codex/config.toml', '');
  user.git('blog', 'add', '.');
  const before = user.snapshot();

  const refused = await user.run('blog', ['setup', 'codex']);
  expect(refused).toMatchObject({ code: 4, stderr: expect.stringContaining('git tracks') });
  await user.run('shop', ['setup', 'codex']);
  expect(user.read('shop/.codex/config.toml')).toContain('[mcp_servers.postrider]');
  expect(user.git('shop', 'status', '--porcelain')).toBe('');
  await user.run('shop', ['setup', 'codex', '--undo']);
  expect(user.snapshot()).toEqual(before);
});

test('a new name replaces the old, and undo keeps what the user has added since', async () => {
  const user = await newUser(world);
  const hooks = '{ "version": 1, "hooks": {} }';
  user.write('.cursor/hooks.json', hooks);
  await user.run('shop', ['setup', 'cursor']);
  await user.run('shop', ['setup', 'cursor', '--as', 'editor']);
  expect((await user.agents()).filter((name) => /cursor|editor/.test(name))).toEqual(['editor']);
  user.write('.cursor/mcp.json', user.read('.cursor/mcp.json').replace('{', '{\n  "mine": 1, // kept'));
  await user.run('shop', ['setup', 'cursor', '--undo']);
  expect(user.read('.cursor/mcp.json')).toBe('{\n  "mine": 1 // kept\n}\n');
  expect(user.read('.cursor/hooks.json')).toBe(hooks);
});

test("a second home does not take the first one's place in the user's settings", async () => {
  const user = await newUser(world);
  const other = await world.team().host('other');
  await user.run('shop', ['setup', 'codex']);
  const refused = await user.run('blog', ['setup', 'codex'], other.env);
  expect(refused).toMatchObject({ code: 4, stderr: expect.stringContaining(user.host.home) });
});

test('doctor finds a missing entry, a program that is gone, and a way of waking that has stopped working', async () => {
  const user = await newUser(world);
  for (const client of ['codex', 'opencode', 'cursor']) await user.run('shop', ['setup', client]);
  rmSync(user.path('.codex/config.toml'));
  await saveProject({ ...projectsIn(user.host.home)[1], postrider: ['/gone/node'] });
  const hub = world.client({ token: user.host.token });
  const session = await hub.openSession({ name: 'codex', client: 'codex', project: user.path('shop') });
  session.report({
    problems: [{ code: 'wake_failing', subject: 'codex', text: 'No daemon', fix: 'Restart' }],
  });
  await until('the problem', async () =>
    (await hub.teamStatus()).problems.some(({ text }) => /No daemon/.test(text)),
  );

  const { findings } = JSON.parse((await user.run('blog', ['doctor', '--json'])).stdout);
  await session.close();
  expect(findings.filter(({ check }) => check === 'setup' || check === 'waking')).toMatchObject([
    {
      level: 'fault',
      text: expect.stringContaining('config.toml'),
      fix: expect.stringMatching(/setup codex$/),
    },
    { level: 'ok', text: expect.stringContaining('cursor') },
    { level: 'fault', text: expect.stringContaining('/gone/node') },
    { level: 'warning', text: expect.stringContaining('No daemon') },
  ]);
});
