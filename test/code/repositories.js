import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

export const git = (cwd, ...args) =>
  execFileSync('git', ['-c', 'user.name=Test', '-c', 'user.email=test@localhost', ...args], {
    cwd,
    encoding: 'utf8',
    stdio: 'pipe',
  }).trim();

export function writeFiles(folder, files) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
}

/** With a first commit that no other repository has. */
export function repositoryIn(folder, files) {
  mkdirSync(folder, { recursive: true });
  git(folder, 'init', '-b', 'master');
  writeFiles(folder, { '.gitignore': '', ...files });
  git(folder, 'add', '-A');
  git(folder, 'commit', '-m', `Start in ${folder}`);
  return folder;
}
