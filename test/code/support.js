import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { scratchFolder } from '../support/hooks.js';
import { git, newRepository } from '../support/swarm-stand-in.js';

export const sh = (script) => ['--', 'sh', '-ec', script];

export function writeFiles(folder, files) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
}

export function repositoryWith(files) {
  const folder = newRepository(scratchFolder());
  writeFiles(folder, files);
  git(folder, 'add', '-A');
  git(folder, 'commit', '--allow-empty', '-m', 'Start');
  return folder;
}

/** A lead in `folder`, and runners with a cache of their own, no clone and no git identity. */
export async function codeTeam(world, folder, team = world.team()) {
  const [token, ci, cache] = [await team.token('lead'), await team.token('ci', { only: ['claim'] }), scratchFolder()];
  const [lead, empty] = [world.client({ token }), scratchFolder()];
  const runnerEnv = { POSTRIDER_TOKEN: ci, XDG_CACHE_HOME: cache, HOME: empty, GIT_CONFIG_NOSYSTEM: '1' };
  const home = world.home('lead');
  return {
    ...{ team, lead, cache, ci, tasks: lead.tasks, runnerFolder: empty },
    run: (args, cwd = folder) => home.run(args, { cwd, env: { POSTRIDER_TOKEN: token } }),
    start: (args) => home.spawn(args, { cwd: folder, env: { POSTRIDER_TOKEN: token } }),
    work: (args, env) => world.home('runner').spawn(['work', ...args], { cwd: empty, env: { ...runnerEnv, ...env } }),
    async add(fields, codeFrom = folder) {
      let sent;
      const task = await lead.tasks.create({ subject: 'Test', codeFrom, ...fields }, { onCodeSent: (code) => (sent = code) });
      return { ...task, sent };
    },
  };
}
