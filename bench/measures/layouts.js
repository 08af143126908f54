// One message between two hosts of one layout, from the start of the tool's own write until the reader's file has it.
import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { BotBus } from '../../test/support/bot-bus.js';
import { claudePair } from '../../test/support/claude-stand-in.js';
import { CrewRun } from '../../test/support/pi-crew.js';
import { swarmHost } from '../../test/support/swarm-stand-in.js';
import { until } from '../../test/support/wait.js';
import { timeArrival } from '../support/file-pipe.js';
import { alternate, timesOf } from '../support/rounds.js';

const BODY = 'x'.repeat(1024);
const GAP_MS = 40;

async function startHosts(team, layout, agents) {
  const hosts = [];
  for (const agent of agents) {
    hosts.push(await team.host(agent));
    await hosts.at(-1).mount([agent], { layout });
    await hosts.at(-1).startRelay();
  }
  return hosts;
}

const PAIRS = {
  async plain(team) {
    const { alice, bob } = await team.pair();
    const waiting = () => bob.list('inbox/new');
    return {
      folder: bob.path('inbox/new'),
      send: () => alice.drop({ to: 'bob', body: BODY }),
      hasArrived: () => waiting().length > 0,
      consume: () => bob.move({ file: waiting()[0] }, 'new', 'completed'),
    };
  },

  async 'claude-teams'(team) {
    const { lead, bob } = await claudePair(team, { relay: { rescan: undefined } });
    lead.send('bob', 'hello');
    await until('the first message', () => bob.poll().length > 0);
    return {
      folder: dirname(bob.inboxPath()),
      send: () => lead.send('bob', BODY),
      hasArrived: (name) => name === 'bob.json' && bob.inbox().length > 0,
      consume: () => bob.poll(),
    };
  },

  async swarmforge(team) {
    const swarms = [await swarmHost(team, 'a', ['coder']), await swarmHost(team, 'b', ['tester'])];
    for (const { host } of swarms) host.configure({});
    await Promise.all(swarms.map(({ host }) => host.startRelay()));
    await swarms[0].lists('tester');
    const [{ coder }, { tester }] = swarms.map(({ roles }) => roles);
    return {
      folder: tester.path('inbox/new'),
      send: () => coder.send('tester', { body: BODY }),
      hasArrived: () => tester.list('inbox/new').length > 0,
      consume: () => tester.move(tester.list('inbox/new')[0], 'new', 'completed'),
    };
  },

  async 'pi-crew'(team) {
    const [leader, host] = await startHosts(team, 'pi-crew', ['leader', 'worker']);
    const run = new CrewRun(leader.root).start(['worker']);
    const worker = run.at(host.root);
    const send = () => run.send('leader', 'worker', BODY, { taskId: 'worker' });
    const { id } = send();
    await until('the first line', () => worker.statusOf(id));
    const inbox = worker.path('mailbox/tasks/worker/inbox.jsonl');
    let readUpTo = statSync(inbox).size;
    return {
      folder: dirname(inbox),
      send,
      hasArrived: () => statSync(inbox).size > readUpTo,
      consume: () => (readUpTo = statSync(inbox).size),
    };
  },

  async 'bot-bus'(team) {
    const [ours, theirs] = (await startHosts(team, 'bot-bus', ['alice', 'bob'])).map(
      ({ root }) => new BotBus(root),
    );
    return {
      folder: theirs.path('bob'),
      send: () => ours.send('alice', 'bob', BODY),
      hasArrived: () => theirs.list('bob').length > 0,
      consume: () => theirs.drain('bob'),
    };
  },
};

export async function measure(world, { rounds, samples }) {
  const sides = {};
  for (const [layout, start] of Object.entries(PAIRS)) {
    const { folder, send, hasArrived, consume } = await start(world.team());
    const sample = () => timeArrival(folder, send, hasArrived).finally(consume);
    await timesOf(200, sample);
    sides[layout] = () => timesOf(Math.ceil(samples / 3), sample, GAP_MS);
  }
  const { plain, ...others } = await alternate(rounds, sides);
  return Object.entries(others).map(([layout, { p50 }]) => {
    return {
      measure: `${layout}, p50`,
      unit: 'ms',
      ours: p50,
      beside: 'plain',
      theirs: plain.p50,
      atMost: 2,
    };
  });
}
