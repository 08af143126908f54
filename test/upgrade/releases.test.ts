import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/hooks.js';
import { commitIn, git, newRepository } from '../support/swarm-stand-in.js';
import { builtRelease } from './releases.js';

/** A repository whose last commit but one has that set-up. */
function history(setup) {
  const folder = scratchFolder();
  const repository = newRepository(join(folder, 'repository'));
  mkdirSync(join(repository, 'scripts'));
  const commit = commitIn(repository, 'scripts/setup.js', setup);
  commitIn(repository, 'later');
  return { folder, repository, commit, cache: join(folder, 'cache') };
}

test('two that ask for a release at once both get one finished build of that commit', async () => {
  const { commit, ...places } = history("require('fs').writeFileSync('built', 'yes')");
  writeFileSync(join(places.repository, 'scripts/setup.js'), 'not committed');

  const [one, other] = await Promise.all([builtRelease(commit, places), builtRelease(commit, places)]);

  expect(other).toBe(one);
  expect(readdirSync(places.cache)).toEqual([commit]);
  expect(readdirSync(one).sort()).toEqual(['.gitignore', 'built', 'scripts']);
  expect(readFileSync(join(one, 'built'), 'utf8')).toBe('yes');
});

test('a build that fails says why, and leaves nothing in the cache', async () => {
  const { commit, ...places } = history("throw new Error('No network')");
  await expect(builtRelease(commit, places)).rejects.toThrow('No network');
  expect(readdirSync(places.cache)).toEqual([]);
});

test('a shallow clone is told how to get the commit', async () => {
  const { folder, repository, commit, cache } = history('');
  git(folder, 'clone', '--depth=1', pathToFileURL(repository).href, 'shallow');
  const building = builtRelease(commit, { repository: join(folder, 'shallow'), cache });
  await expect(building).rejects.toThrow('git fetch --unshallow');
});
