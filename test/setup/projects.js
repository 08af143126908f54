import { execFile, execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { scratchFolder } from '../support/hooks.js';
import { MAIN } from '../support/processes.js';

/** A user with a scratch home, on a host of a new team. Commands get no other environment. Paths are within the home. */
export async function newUser(world) {
  const team = world.team();
  const [host, home] = [await team.host('laptop'), scratchFolder()];
  const env = { PATH: process.env.PATH, HOME: home, ...host.env };
  const path = (name) => join(home, name);
  const git = (folder, ...args) => execFileSync('git', args, { cwd: path(folder), env, encoding: 'utf8' });
  for (const project of ['shop', 'blog']) {
    mkdirSync(path(project));
    git(project, 'init', '-q', '-b', 'main');
  }
  return {
    ...{ team, host, path, git },
    read: (name) => readFileSync(path(name), 'utf8'),
    write(name, text, options) {
      mkdirSync(dirname(path(name)), { recursive: true });
      writeFileSync(path(name), text, options);
    },
    run: (folder, args, more) =>
      new Promise((resolve) => {
        const done = (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr });
        execFile(process.execPath, [MAIN, ...args], { cwd: path(folder), env: { ...env, ...more } }, done);
      }),
    /** Every file's text, and every folder. */
    snapshot: () =>
      Object.fromEntries(
        readdirSync(home, { recursive: true }).map((name) => [
          name,
          statSync(path(name)).isFile() && readFileSync(path(name), 'utf8'),
        ]),
      ),
    async agents() {
      return (await world.client({ token: host.token }).agents()).map(({ name }) => name);
    },
  };
}
