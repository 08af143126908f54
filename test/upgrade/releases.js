// Builds each released commit from this repository's own history, once, into a cache.
// As a program, it builds them all and prints their folders: node test/upgrade/releases.js
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

/** Every test of upgrades runs once for each of these. */
export const RELEASES = ['2650bc5'];

export const REPOSITORY = fileURLToPath(new URL('../..', import.meta.url));

const run = promisify(execFile);
const defaultCache = () =>
  join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'postrider/releases');

async function requireCommit(commit, repository) {
  try {
    await run('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: repository });
  } catch (cause) {
    throw new Error(
      `The released commit ${commit} is not in the history of ${repository}. ` +
        'In a shallow clone, fetch it with: git fetch --unshallow',
      { cause },
    );
  }
}

/** The folder that holds that commit, installed and built by its own set-up. */
export async function builtRelease(commit, { repository = REPOSITORY, cache = defaultCache() } = {}) {
  const folder = join(cache, commit);
  if (existsSync(folder)) return folder;
  await requireCommit(commit, repository);
  mkdirSync(cache, { recursive: true });
  // Only a finished build gets the real name. Of two that are made at once, the first to finish is kept.
  const draft = mkdtempSync(`${folder}.draft-`);
  try {
    const [archive, tree] = [join(draft, 'source.tar'), join(draft, 'tree')];
    mkdirSync(tree);
    await run('git', ['archive', '--output', archive, commit], { cwd: repository });
    await run('tar', ['-xf', archive, '-C', tree]);
    await run(process.execPath, ['scripts/setup.js'], { cwd: tree });
    renameSync(tree, folder);
  } catch (error) {
    if (!existsSync(folder)) throw error;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return folder;
}

if (process.argv[1] === fileURLToPath(import.meta.url))
  for (const commit of RELEASES) console.log(await builtRelease(commit));
