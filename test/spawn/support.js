import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { scratchFolder } from '../support/hooks.js';
import { isRunning, MAIN } from '../support/processes.js';
import { until } from '../support/wait.js';

export const POSTRIDER = `"${process.execPath}" "${MAIN}"`;
/** Notes its start, and ends with the code in the file `go`. It also ends once the test has removed its folder. */
export const HELD = `echo $$ >>$DIR/$POSTRIDER_AGENT.pids; until [ -s $DIR/go ] || [ ! -d $DIR ]; do sleep 0.05; done; exit $(cat $DIR/go)`;

/** A host whose relay has none of this machine's environment, and so no agent has either. */
export async function spawningHost(team, name, { dir = scratchFolder(), env } = {}) {
  const [host, user] = [await team.host(name), scratchFolder()];
  const variables = { ...host.env, PATH: '/usr/bin:/bin', HOME: user, TMUX_TMPDIR: user, DIR: dir, ...env };
  const via = ['env', '-i', 'NODE_CHANNEL_FD=3', ...Object.entries(variables).map((pair) => pair.join('='))];
  const pidsOf = (agent) => {
    const path = join(dir, `${agent}.pids`);
    return existsSync(path) ? readFileSync(path, 'utf8').split('\n').slice(0, -1).map(Number) : [];
  };
  const spawns = join(host.home, 'spawns', team.name);
  const folders = () => (existsSync(spawns) ? readdirSync(spawns).map((one) => join(spawns, one)) : []);
  // Agents outlast their relay, as they should.
  onTestFinished(() => {
    for (const path of folders()
      .map((folder) => join(folder, 'pid'))
      .filter(existsSync)) {
      const pid = Number(readFileSync(path, 'utf8'));
      if (pid > 0 && isRunning(pid)) process.kill(-pid, 'SIGKILL');
    }
  });
  return Object.assign(host, {
    ...{ dir, user, pidsOf, folders },
    pidOf: (agent) => until(`${agent} to begin`, () => pidsOf(agent)[0]),
    async offer(profile, args) {
      const { code, stderr } = await host.run(['profile', 'add', profile, '--dir', dir, ...args]);
      if (code !== 0) throw new Error(stderr);
    },
    async serve() {
      await host.startRelay({ via });
      const client = team.world.client({ token: host.token });
      await until(
        'the relay to connect',
        async () => (await client.teamStatus()).hosts.some((one) => one.name === name && one.online),
        { everyMs: 50 },
      );
    },
  });
}
