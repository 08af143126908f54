// Runs a world's homes on any build. Only the command line and the SDK are used, as every release has those.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Child } from '../support/processes.js';
import { builtRelease, REPOSITORY } from './releases.js';

export const buildIn = (folder) => ({
  folder,
  main: join(folder, 'dist/cli/main.js'),
  sdk: () => import(pathToFileURL(join(folder, 'dist/client/index.js')).href),
});

export const current = buildIn(REPOSITORY);
export const released = async (commit) => buildIn(await builtRelease(commit));

/** From now on, that home's commands are that build's. */
export function install(build, home) {
  function start(args, { env, ...options } = {}) {
    return new Child([build.main, ...args], { ...options, env: { ...home.env, ...env } });
  }
  home.run = (args, options) => start(args, options).ended;
  home.spawn = (args, options) => {
    const child = start(args, { ...options, ipc: true });
    home.world.children.push(child);
    return child;
  };
  return home;
}

/** With the nats-server that a released hub would have had, which it keeps when it is upgraded. */
export function installReleasedHub(build, hub) {
  const server = process.env.POSTRIDER_OLD_NATS_SERVER;
  if (server) hub.env.POSTRIDER_NATS_SERVER = server;
  return install(build, hub);
}

/** Returns what the command printed. */
export async function succeeds(home, args, options) {
  const { code, stdout, stderr } = await home.run(args, options);
  if (code !== 0) throw new Error(`"postrider ${args.join(' ')}" ended with ${code}:\n${stderr}`);
  return stdout.trim();
}

/** It sits out a hub's restart, and a cluster's election. */
export async function clientOf(build, world, token) {
  const { Postrider } = await build.sdk();
  return world.closeLater(new Postrider({ token, timeoutMs: 60_000 }));
}

/** What the tools' stand-ins need of a team. `homes` are its hosts by name, and may be in other teams too. */
export function teamOf(world, name, homes) {
  const inTeam = (home, args) => succeeds(home, [...args, '--team', name]);
  return {
    name,
    invite: (host) => inTeam(world.hub, ['invite', host]),
    token: (agent, ...flags) => inTeam(world.hub, ['token', agent, ...flags]),
    async host(hostName, agents = []) {
      const home = homes[hostName];
      await succeeds(home, ['join', await this.invite(hostName)]);
      const root = join(home.root, name);
      const mount = (names, { layout = 'plain', flags = [] } = {}) =>
        inTeam(home, [
          'mount',
          root,
          '--layout',
          layout,
          ...names.flatMap((one) => ['--agent', one]),
          ...flags,
        ]);
      if (agents.length > 0) await mount(agents);
      return Object.assign(Object.create(home), { root, mount });
    },
  };
}
