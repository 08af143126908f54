import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { detectLayout } from '../../dist/layouts/registry.js';
import { scratchFolder } from '../support/hooks.js';
import { postrider } from '../support/processes.js';

function folderWith(paths: string[], name = 'my project'): string {
  const folder = join(scratchFolder(), name);
  for (const path of paths) {
    mkdirSync(dirname(join(folder, `${path}x`)), { recursive: true });
    if (!path.endsWith('/')) writeFileSync(join(folder, path), '');
  }
  return folder;
}

test.each([
  [[], 'plain', undefined],
  [['/'], 'plain', undefined],
  [['teams/red.md', 'sessions/monday.md'], 'plain', undefined],
  [['alice/outbox/'], 'plain', 'alice/outbox/'],
  [['sessions/outbox/', 'sessions/.postrider/', 'teams/outbox/'], 'plain', 'sessions/outbox/'],
  [['teams/demo/config.json', 'sessions/'], 'claude-teams', 'teams/demo/config.json'],
  [['teams/'], 'claude-teams', 'teams/'],
  [['.swarmforge/', 'teams/red.md'], 'swarmforge', '.swarmforge/'],
  [['swarmforge/swarmforge.conf'], 'swarmforge', 'swarmforge/swarmforge.conf'],
  [['.crew/'], 'pi-crew', '.crew/'],
  [['.pi/teams/'], 'pi-crew', '.pi/teams/'],
  [['.pi/settings.json'], 'plain', undefined],
  [['sessions/oper/inbox/', 'notes.md'], 'bot-bus', 'sessions/oper/inbox/'],
  [['sessions/'], 'bot-bus', 'sessions/'],
  [['sessions/', 'send.sh'], 'bot-bus', 'sessions/'],
])('a folder with %j is %s, by %s', (paths, name, sign) => {
  const found = detectLayout(folderWith(paths));
  expect([found.layout.name, found.sign]).toEqual([name, sign]);
});

test("Claude Code's own sessions/ is no bus", () => {
  expect(detectLayout(folderWith(['sessions/1.json', 'settings.json'], '.claude'))).toMatchObject({
    layout: { name: 'claude-teams' },
    sign: 'its name',
  });
});

test('mount names the candidates of an ambiguous folder, and asks for the flag', async () => {
  const folder = folderWith(['.swarmforge/', 'sessions/oper/inbox/']);
  expect(await postrider(['mount', folder], { env: { POSTRIDER_HOME: scratchFolder() } })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(
      'swarmforge (by .swarmforge/), bot-bus (by sessions/oper/inbox/). Choose one with --layout',
    ),
  });
});
