// A release is killed with mail at every stage of its way, and the current build takes over its files.
import { cpSync, readFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { botBus, claudeTeams, piCrew, plain, swarmforge } from '../crash-points/agents.js';
import { StandIn } from '../support/claude-stand-in.js';
import { emptyWorld } from '../support/hooks.js';
import { isRunning } from '../support/processes.js';
import { collect, until } from '../support/wait.js';
import { clientOf, current, install, installReleasedHub, released, teamOf } from './builds.js';
import * as midFlight from './mid-flight.js';
import { RELEASES } from './releases.js';

const builds = await Promise.all(RELEASES.map(async (commit) => [commit, await released(commit)]));
const SLOWLY = { everyMs: 100, timeoutMs: 60_000 };

/** Each is a team, with its sender on host a and its recipient on host b. */
const PAIRS = {
  plain,
  files: midFlight.plainWithFiles,
  claude: claudeTeams,
  swarmforge,
  bus: botBus,
  crew: (team) => piCrew(team, { dialect: 'real' }),
  described: (team) => piCrew(team, { dialect: 'described' }),
};

async function crash(hub) {
  const server = hub.serverPid();
  await hub.crash();
  await until('nats-server to die', () => !isRunning(server));
}

/** Leaves the hub dead, and its store as it was before the work. */
async function forgottenByHub(hub, work) {
  const [store, copy] = [join(hub.home, 'hub/jetstream'), join(hub.world.folder, 'store')];
  await crash(hub);
  cpSync(store, copy, { recursive: true });
  await hub.start();
  await work();
  await crash(hub);
  hub.wipeStore();
  renameSync(copy, store);
}

/** The pairs of all layouts, moved on together. */
function inStep(pairs) {
  const each = (look) => Object.fromEntries(pairs.map((pair) => [pair.team.name, look(pair)]));
  async function untilEach(what, check) {
    for (const pair of pairs) await until(`${what} in team ${pair.team.name}`, () => check(pair), SLOWLY);
  }
  return {
    untilEach,
    send: (body) => Promise.all(pairs.map((pair) => pair.send(body))),
    filed: () => untilEach('the originals to be filed', (pair) => pair.isFiled({ isConsumed: false })),
    arrived: (body) => untilEach(`"${body}" to arrive`, (pair) => pair.waiting().includes(body)),
    expectToTake: (bodies) => expect(each((pair) => pair.consume())).toEqual(each(() => bodies)),
  };
}

/** Claude Code's own task files, which both hosts mirror. */
async function mirroredTask({ from, to, team }, { tasks }) {
  const [lead, bob] = [
    new StandIn(from.root, team.name, 'team-lead'),
    new StandIn(to.root, team.name, 'bob'),
  ];
  const id = lead.createTask('Mirrored');
  await bob.sees(id, { subject: 'Mirrored' });
  return async () => {
    bob.updateTask(id, { description: 'Edited afterwards' });
    await lead.sees(id, { description: 'Edited afterwards' });
    expect([lead.taskIds(), bob.taskIds()]).toEqual([[id], [id]]);
    expect(await collect(tasks.list())).toMatchObject([{ id, subject: 'Mirrored' }]);
  };
}

async function leaveInMidFlight(world, release) {
  const hub = installReleasedHub(release, world.hub);
  const [a, b] = [install(release, world.home('a')), install(release, world.home('b'))];
  await hub.start();
  const pairs = [];
  for (const [name, setUp] of Object.entries(PAIRS)) {
    const team = teamOf(world, name, { a, b });
    const pair = await setUp(team);
    const token = await team.token('observer');
    pairs.push({ ...pair, team, observer: await clientOf(release, world, token) });
  }
  const team = teamOf(world, 'board', { b });
  const poolHost = await team.host('b');
  for (const host of [a, b]) host.configure({ relay: { rescan: '500ms', leaseTtl: '10m' } });
  await Promise.all([a.startRelay(), b.startRelay()]);
  const all = inStep(pairs);
  await all.untilEach('the roster', (pair) => pair.isReady?.() ?? true);

  await all.send('read');
  await all.arrived('read');
  all.expectToTake(['read']);
  const setting = { world, team, release };
  const claude = pairs.find((pair) => pair.team.name === 'claude');
  const checks = [await midFlight.poolsTask(setting, poolHost), await mirroredTask(claude, claude.observer)];
  await b.relay.stop('SIGKILL');

  // The hub keeps it with no receipt, so only the recipient's ledger stops a second delivery.
  await all.send('in an inbox');
  await all.filed();
  await a.relay.stop('SIGKILL');
  await forgottenByHub(hub, async () => {
    await b.startRelay();
    await all.arrived('in an inbox');
    await b.relay.stop('SIGKILL');
  });

  await hub.start();
  await a.startRelay();
  await all.send('on the hub');
  await all.filed();
  const { mailAtTheGateway, tasksAndLeases, openQuestion, runningCommand, invitationsAndTokens } = midFlight;
  for (const leave of [mailAtTheGateway, tasksAndLeases, openQuestion, runningCommand, invitationsAndTokens])
    checks.push(await leave(setting));

  // Its original has been filed, so the sender's journal has the only copy.
  await forgottenByHub(hub, async () => {
    await all.send('in the journal');
    await all.filed();
  });
  await all.send('accepted');
  await all.untilEach('it to be accepted', ({ team: { name } }) => {
    const { agents } = JSON.parse(readFileSync(join(a.home, 'reports', `${name}.json`), 'utf8'));
    return agents.some(({ unsent }) => unsent);
  });
  await a.relay.stop('SIGKILL');
  await all.send('in an outbox');
  return { hub, a, b, all, checks };
}

describe.each(builds)('what release %s leaves in mid-flight', { timeout: 400_000 }, (_, release) => {
  test.each([
    ['the hub and the hosts are upgraded at once', current],
    ['the hub is upgraded first, and then each host', release],
  ])('is neither lost nor doubled when %s', async (_, hostsBuild) => {
    const { hub, a, b, all, checks } = await leaveInMidFlight(emptyWorld(), release);

    await install(current, hub).start();
    await Promise.all([a, b].map((host) => install(hostsBuild, host).startRelay()));

    // Whatever is doubled comes before this.
    await all.arrived('in an outbox');
    await all.send('afterwards');
    await all.arrived('afterwards');
    all.expectToTake([
      'in an inbox',
      'on the hub',
      'in the journal',
      'accepted',
      'in an outbox',
      'afterwards',
    ]);
    for (const check of checks) await check();
    for (const host of hostsBuild === current ? [] : [a, b]) {
      await host.relay.stop();
      await install(current, host).startRelay();
      await all.send('next');
      await all.arrived('next');
      all.expectToTake(['next']);
    }

    await all.untilEach('the originals to be filed', (pair) => pair.isFiled({ isConsumed: true }));
    await all.untilEach('no backlog and no failure', async ({ observer }) => {
      const { agents, failures } = await observer.teamStatus();
      expect(failures).toEqual([]);
      return agents.every(({ unsent, undelivered }) => !unsent && !undelivered);
    });
    all.expectToTake([]);
  });
});
