// What the scenarios about spawning share.
import assert from 'node:assert/strict';
import { MAIN } from '../support/processes.js';
import { until } from '../support/wait.js';
import { Agent } from './agent.js';

export const WAITING = { timeoutMs: 120_000, everyMs: 100 };

/** A host with a client installed and logged in, on which nobody has run `setup`. */
export async function clientHost(team, name, client, model) {
  const host = await team.host(name);
  const owner = new Agent(client, { model, who: `${name}-${client}`, env: host.env });
  owner.env.TMUX_TMPDIR = owner.env.TMPDIR;
  host.env = owner.env;
  return Object.assign(host, {
    owner,
    async offer(profile, ...flags) {
      const { code, stderr } = await owner.exec([
        'node',
        MAIN,
        'profile',
        'add',
        profile,
        '--dir',
        owner.project,
        '--client',
        client,
        ...flags,
      ]);
      assert.equal(code, 0, stderr);
    },
    async serve() {
      await host.startRelay();
      const observer = team.world.client({ token: host.token });
      await until(
        `${name} to connect`,
        async () => (await observer.teamStatus()).hosts.some((one) => one.name === name && one.online),
        WAITING,
      );
    },
    /** As its owner sees it after the command that `ps` gives. */
    async screenOf(agent) {
      const listed = JSON.parse((await owner.exec(['node', MAIN, 'ps', '--json'])).stdout);
      const attach = listed.find((one) => one.name === agent)?.attach;
      return attach && (await owner.exec([...attach.split(' ').slice(0, -1), 'capture-pane', '-p'])).stdout;
    },
  });
}
