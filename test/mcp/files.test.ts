import {
  existsSync,
  lutimesSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { DAY } from '../../dist/core/text/duration.js';
import { attachable } from '../../dist/mcp/attachable.js';
import { pruneReceived } from '../../dist/mcp/mail/pruning.js';

function folderWith(...files) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'postrider-')));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const file of files) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), '');
  }
  return root;
}

test('received files are pruned after 30 days with no change at any depth, and no link is followed', async () => {
  const root = folderWith('team/bob/old/a', 'team/bob-2/old.txt', 'team/bob/used/deep/a', 'outside/a');
  const age = (path, days) => lutimesSync(join(root, path), 0, new Date(Date.now() - days * DAY));
  const paths = readdirSync(root, { recursive: true });
  const links = ['team/linked', 'team/bob/old/link'];
  for (const link of links) symlinkSync(join(root, 'outside'), join(root, link));
  for (const path of [...paths, ...links]) age(path, 31);
  age('team/bob/used/deep/a', 29);

  const log = { warn: vi.fn() };
  for (const team of ['team', 'absent']) await pruneReceived(join(root, team), log);
  expect(paths.filter((path) => !existsSync(join(root, path))).sort()).toEqual([
    'team/bob-2/old.txt',
    'team/bob/old',
    'team/bob/old/a',
  ]);
  expect(log.warn).not.toHaveBeenCalled();
});

test("the user's home, or a folder above it, is no project to attach from", async () => {
  const root = folderWith('user/project/a', 'tmp/a');
  vi.stubEnv('TMPDIR', join(root, 'tmp'));
  onTestFinished(() => void vi.unstubAllEnvs());
  const [user, home] = [join(root, 'user'), join(root, 'postrider')];
  const attach = (file, project) => attachable([join(root, file)], { project, user, home, received: home });
  expect(await attach('user/project/a', join(user, 'project'))).toHaveLength(1);
  for (const project of [user, root]) {
    await expect(attach('user/project/a', project)).rejects.toThrow(/copy it there/);
    expect(await attach('tmp/a', project)).toHaveLength(1);
  }
});
