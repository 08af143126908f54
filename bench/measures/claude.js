// What a Claude Code team's old mail and long task list cost its relay.
import { closeSync, fsyncSync, openSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { claudeHost } from '../../test/support/claude-stand-in.js';
import { numbered, until } from '../../test/support/wait.js';
import { watchCpu, WITHOUT_PROC } from '../support/programs.js';
import { alternate } from '../support/rounds.js';

const [MANY, FEWER] = [5000, 1000];
const DELIVERIES = 40;
const IDLE_MS = 4000;

/** The relay's own rescan, which the tests' hosts shorten. */
const hostOf = (team, name, agent, before) =>
  claudeHost(team, name, agent, { before, relay: { rescan: '2s' } });

/** The CPU time of some relays during the work, in milliseconds. */
async function cpuMsOf(clients, work) {
  const [shares, startedAt] = [
    clients.map(({ host }) => watchCpu(host.relay.process.pid)),
    performance.now(),
  ];
  await work();
  return (shares.reduce((sum, share) => sum + share(), 0) * (performance.now() - startedAt)) / 100;
}

const idleShareOf = async (client) => (100 * (await cpuMsOf([client], () => sleep(IDLE_MS)))) / IDLE_MS;

/** The least that any writer pays to add to the file: to read it, and to replace it durably. */
function rewriteMsOf(path) {
  const before = process.cpuUsage();
  for (let round = 0; round < DELIVERIES; round++) {
    const descriptor = openSync(`${path}.next`, 'w');
    writeFileSync(descriptor, readFileSync(path, 'utf8'));
    fsyncSync(descriptor);
    closeSync(descriptor);
    renameSync(`${path}.next`, path);
  }
  const { user, system } = process.cpuUsage(before);
  return (user + system) / 1000 / DELIVERIES;
}

export async function deliverBehind(world, count) {
  const team = world.team();
  const [lead, ci] = [await hostOf(team, 'a', 'team-lead'), await team.client('ci')];
  const timestamp = new Date().toISOString();
  const old = numbered(count).map((name) => ({ from: 'ci', text: name.padEnd(200), timestamp, read: true }));
  writeFileSync(lead.inboxPath(), JSON.stringify(old, null, 2));
  await lead.host.startRelay();
  async function deliver(bodies) {
    for (const body of bodies)
      await ci.status((await ci.send({ to: 'team-lead', body })).id, { waitFor: 'delivered' });
  }
  await deliver(numbered(10, 'warm'));
  const cpu = (await cpuMsOf([lead], () => deliver(numbered(DELIVERIES)))) / DELIVERIES;
  const idle = await idleShareOf(lead);
  await lead.host.relay.stop();
  return { cpu, idle, rewrite: rewriteMsOf(lead.inboxPath()) };
}

export async function mirror(world, count) {
  const team = world.team();
  const [lead, bob] = [await hostOf(team, 'a', 'team-lead'), await hostOf(team, 'b', 'bob')];
  const fields = { description: '', status: 'pending', blocks: [], blockedBy: [] };
  await Promise.all([lead.host.startRelay(), bob.host.startRelay()]);
  await lead.lists('bob');
  const startedAt = performance.now();
  const cpu = await cpuMsOf([lead, bob], async () => {
    for (const [index, subject] of numbered(count).entries())
      writeFileSync(lead.taskPath(index + 1), JSON.stringify({ id: String(index + 1), subject, ...fields }));
    await until('every task', () => bob.taskIds().length === count, { everyMs: 250, timeoutMs: 400_000 });
  });
  const seconds = (performance.now() - startedAt) / 1000;
  const idle = await idleShareOf(bob);
  await Promise.all([lead, bob].map(({ host }) => host.relay.stop()));
  return { seconds, cpu: cpu / count, idle };
}

export async function measure(world, { rounds }) {
  const delivery = `A delivery behind ${MANY} read entries of a Claude inbox`;
  if (WITHOUT_PROC) return [{ measure: delivery, skipped: WITHOUT_PROC }];
  const { empty, full, fewer, many } = await alternate(rounds, {
    empty: () => deliverBehind(world, 0),
    full: () => deliverBehind(world, MANY),
    fewer: () => mirror(world, FEWER),
    many: () => mirror(world, MANY),
  });
  const [cpu, share] = ['ms of CPU', '% of a core'];
  const allowed = {
    beside: 'three times an empty inbox, and the rewrite',
    theirs: 3 * empty.cpu + full.rewrite,
  };
  const linear = { beside: `${FEWER} tasks`, theirs: fewer.cpu };
  return [
    { measure: delivery, ours: full.cpu, unit: cpu, ...allowed, atMost: 1 },
    { measure: 'Its relay afterwards', ours: full.idle, unit: share, atMost: 2 },
    { measure: `${MANY} Claude task files reach another host`, ours: many.seconds, unit: 's' },
    { measure: 'Each of them, in both relays', ours: many.cpu, unit: cpu, ...linear, atMost: 1.25 },
    { measure: 'A relay with those files, afterwards', ours: many.idle, unit: share },
  ];
}
