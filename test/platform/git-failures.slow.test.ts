import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Repository } from '../../dist/workspace/repository.js';
import { scratchFolder } from '../support/hooks.js';
import { commitIn, git, newRepository } from '../support/swarm-stand-in.js';

const only = (bundle) => ({ thin: async () => undefined, wide: async () => bundle });

test('no word in a path or in what git says decides how a failure is taken', async () => {
  const scratch = scratchFolder();
  expect(await Repository.at(scratch)).toBeUndefined();
  const folder = newRepository(join(scratch, 'no space, quota or permission: not a git repository'));
  const bundle = join(folder, 'damaged.bundle');
  writeFileSync(bundle, 'no bundle');
  const repository = await Repository.at(folder);
  await expect(repository.receive('1'.repeat(40), only(bundle))).rejects.toMatchObject({ code: 'invalid' });
  expect(readdirSync(join(folder, '.git/objects/pack'))).toEqual([]);

  // A worktree whose repository is away just now.
  const worktree = join(scratch, 'worktree');
  mkdirSync(worktree);
  writeFileSync(join(worktree, '.git'), `gitdir: ${join(scratch, 'away')}\n`);
  await expect(Repository.at(worktree)).rejects.toMatchObject({ code: 'wrong_state' });
});

test("a full disk is the system's own error, and the commit travels once there is room", async ({ skip }) => {
  const [disk, origin] = [scratchFolder(), newRepository(scratchFolder())];
  const isMounted = spawnSync('mount', ['-t', 'tmpfs', '-o', 'size=1m', 'tmpfs', disk]).status === 0;
  skip(!isMounted, 'a small disk needs root on Linux');
  onTestFinished(() => void execFileSync('umount', ['--lazy', disk]));
  git(disk, 'clone', origin, 'clone');
  const [sender, receiver] = [await Repository.at(origin), await Repository.at(join(disk, 'clone'))];
  const commit = await sender.offer(commitIn(origin, 'large', randomBytes(2_000_000)));
  const full = { code: 'ENOSPC' };
  await expect(sender.writeThinBundle(commit, join(disk, 'bundle'))).rejects.toMatchObject(full);
  const bundle = join(origin, 'bundle');
  await sender.writeThinBundle(commit, bundle);
  await expect(receiver.receive(commit, only(bundle))).rejects.toMatchObject(full);
  await expect(receiver.offer(git(origin, 'rev-parse', 'HEAD^'))).rejects.toMatchObject(full);

  execFileSync('mount', ['-o', 'remount,size=10m', disk]);
  await receiver.receive(commit, only(bundle));
  expect(git(join(disk, 'clone'), 'cat-file', '-s', `${commit}:large`)).toBe('2000000');
});
