import { chmodSync, lstatSync, mkdirSync, statSync, symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { projectFor } from '../../dist/config/projects.js';
import { sharedWorld } from '../support/hooks.js';
import { newUser } from './projects.js';

const world = sharedWorld();

test('setup shows its change, makes it through a link, can be repeated, and is undone to the byte', async () => {
  const user = await newUser(world);
  user.write('dotfiles/codex.toml', '# mine\r\nmodel = "x"');
  chmodSync(user.path('dotfiles/codex.toml'), 0o664);
  mkdirSync(user.path('.codex'));
  symlinkSync('../dotfiles/codex.toml', user.path('.codex/config.toml'));
  const before = user.snapshot();

  expect((await user.run('shop', ['setup', 'codex', '--dry-run'])).stdout).toContain(
    '+[mcp_servers.postrider]',
  );
  expect(user.snapshot()).toEqual(before);
  expect(await user.agents()).not.toContain('codex');

  expect((await user.run('shop', ['setup', 'codex'])).stdout).toMatch(/as codex\.\n +changed .*config\.toml/);
  expect(user.read('dotfiles/codex.toml')).toMatch(
    /^# mine\r\nmodel = "x"\r\n\r\n\[mcp_servers\.postrider]\r\n/,
  );
  expect(user.read('dotfiles/codex.toml')).not.toContain(user.host.membership.secret);
  expect(lstatSync(user.path('.codex/config.toml')).isSymbolicLink()).toBe(true);
  expect(statSync(user.path('dotfiles/codex.toml')).mode & 0o777).toBe(0o664);
  expect(await user.agents()).toContain('codex');
  const again = JSON.parse((await user.run('shop', ['setup', 'codex', '--json'])).stdout);
  expect(again).toMatchObject({ client: 'codex', dir: user.path('shop'), agent: 'codex', changes: [] });

  mkdirSync(user.path('shop/src/other/.git'), { recursive: true });
  const folderOf = (cwd) => projectFor(user.host.home, 'codex', user.path(cwd))?.folder;
  expect(['shop/src', 'shop/src/other', 'blog'].map(folderOf)).toEqual([
    user.path('shop'),
    undefined,
    undefined,
  ]);

  expect((await user.run('shop', ['setup', 'codex', '--undo'])).code).toBe(0);
  expect(user.snapshot()).toMatchObject(before);
  expect(await user.agents()).not.toContain('codex');
});

test("another project's name is refused with one that works, and shared settings stay until the last undo", async () => {
  const user = await newUser(world);
  const before = user.snapshot();
  await user.run('shop', ['setup', 'opencode']);
  const refused = await user.run('blog', ['setup', 'opencode']);
  expect(refused).toMatchObject({ code: 4, stderr: expect.stringContaining('--as opencode-blog') });
  expect((await user.run('blog', ['setup', 'opencode', '--as', 'opencode-blog'])).code).toBe(0);
  await user.run('shop', ['setup', 'opencode', '--undo']);
  expect(user.read('.config/opencode/plugins/postrider.js')).toContain('--client');
  await user.run('blog', ['setup', 'opencode', '--undo']);
  expect(user.snapshot()).toEqual(before);
});

test('one file that cannot be parsed stops every change', async () => {
  const user = await newUser(world);
  user.write('.cursor/hooks.json', '{\n"version": 1,,\n}');
  const before = user.snapshot();
  const refused = await user.run('shop', ['setup', 'cursor']);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('hooks.json, line 2') });
  expect(user.snapshot()).toEqual(before);
  expect(await user.agents()).not.toContain('cursor');
});
