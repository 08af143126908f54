import { scratchFolder } from '../support/hooks.js';
import { repositoryIn } from './repositories.js';

export { writeFiles } from './repositories.js';
export const sh = (script) => ['--', 'sh', '-ec', script];

export const repositoryWith = (files) => repositoryIn(scratchFolder(), files);

/** A lead in `folder`, and runners with a cache of their own, no clone and no git identity. */
export async function codeTeam(world, folder, team = world.team()) {
  const [token, ci, cache] = [
    await team.token('lead'),
    await team.token('ci', { only: ['claim'] }),
    scratchFolder(),
  ];
  const [lead, empty] = [world.client({ token }), scratchFolder()];
  const runnerEnv = { POSTRIDER_TOKEN: ci, XDG_CACHE_HOME: cache, HOME: empty, GIT_CONFIG_NOSYSTEM: '1' };
  const home = world.home('lead');
  return {
    ...{ team, lead, cache, ci, tasks: lead.tasks, runnerFolder: empty },
    run: (args, cwd = folder) => home.run(args, { cwd, env: { POSTRIDER_TOKEN: token } }),
    start: (args) => home.spawn(args, { cwd: folder, env: { POSTRIDER_TOKEN: token } }),
    work: (args, env) =>
      world.home('runner').spawn(['work', ...args], { cwd: empty, env: { ...runnerEnv, ...env } }),
    async add(fields, codeFrom = folder) {
      let sent;
      const task = await lead.tasks.create(
        { subject: 'Test', codeFrom, ...fields },
        { onCodeSent: (code) => (sent = code) },
      );
      return { ...task, sent };
    },
  };
}
