import { cpSync, readdirSync, readFileSync, rmSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { emptyWorld, ownWorld } from '../support/hooks.js';
import { collect, until } from '../support/wait.js';

const lossIn = ({ problems }) => problems.find(({ code }) => code === 'store_rolled_back');
const untilLoss = (client) =>
  until('the loss', async () => lossIn(await client.teamStatus()), { everyMs: 100 });
const filesIn = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name));

function cutLastBlock(hub, stream) {
  const blocks = filesIn(join(hub.home, 'hub/jetstream')).filter(
    (path) => path.includes(`/${stream}/msgs/`) && path.endsWith('.blk'),
  );
  const last = blocks.sort().at(-1);
  truncateSync(last, Math.floor(statSync(last).size / 2));
}

function markOf(hub) {
  const path = filesIn(join(hub.home, 'hub/marks')).find((name) => name.endsWith('/mark.json'));
  return JSON.parse(readFileSync(path, 'utf8'));
}

async function addMailAndTasks(lead, count) {
  for (let n = 0; n < count; n++)
    await Promise.all([lead.send({ to: 'ci', body: `m${n}` }), lead.tasks.create({ subject: `t${n}` })]);
}

async function setUp() {
  const world = await ownWorld();
  const team = world.team();
  await team.token('ci');
  return { world, hub: world.hub, team, lead: await team.client('lead', { timeoutMs: 60_000 }) };
}

test.for(['stop', 'crash'])(
  'a %s alone is no loss; blocks that are cut after it are one until it is accepted, and no id is used again',
  async (how) => {
    const { hub, lead } = await setUp();
    const end = () => (how === 'stop' ? hub.child.stop() : hub.crash());
    await addMailAndTasks(lead, 10);
    await end();
    await hub.start();
    expect(lossIn(await lead.teamStatus())).toBeUndefined();
    await addMailAndTasks(lead, 10);
    if (how === 'crash') await until('the mark', () => markOf(hub).streams.mail.sequence === 20);
    await end();
    for (const stream of ['MAIL', 'KV_board']) cutLastBlock(hub, stream);
    await hub.start();

    expect((await untilLoss(lead)).text).toMatch(
      /mail that was sent through a gateway may be lost.*Tasks up to number 20 /,
    );
    expect((await collect(lead.tasks.list())).length).toBeLessThan(20);
    expect(await lead.tasks.create({ subject: 'next' })).toMatchObject({ id: 21 });
    await end();
    await hub.start();
    await untilLoss(lead);
    const accepted = await hub.run(['status', '--accept-loss', '--json']);
    expect([accepted.code, lossIn(JSON.parse(accepted.stdout))]).toEqual([0, undefined]);
  },
  180_000,
);

test('a wipe straight after a task was added is a loss through any gateway, and only for the team that had something', async () => {
  const { world, hub, team, lead } = await setUp();
  const other = await world.team().client('other', { timeoutMs: 60_000 });
  await lead.tasks.create({ subject: 'lost' });
  await hub.crash();
  hub.wipeStore();
  await hub.start();
  const { address } = await hub.startGateway();
  const further = await team.client('further', { address });
  expect(await further.tasks.create({ subject: 'next' })).toMatchObject({ id: 2 });
  expect((await untilLoss(further)).text).toMatch(/Tasks up to number 1 .*\(hub 127/);
  expect((await other.teamStatus()).problems).toEqual([]);
}, 180_000);

test('a home that is restored from an older backup learns from a host what it had', async () => {
  const { world, hub, team, lead } = await setUp();
  const a = await team.host('a', ['alice']);
  await lead.tasks.create({ subject: 'in the backup' });
  await hub.child.stop();
  const backup = join(world.folder, 'backup');
  cpSync(hub.home, backup, { recursive: true });
  await Promise.all([hub.start(), a.startRelay()]);
  await addMailAndTasks(lead, 3);
  await until('the host', async () => (await lead.teamStatus()).hosts[0].online, { everyMs: 100 });
  expect(lossIn(await lead.teamStatus())).toBeUndefined();
  const hasMark = (path) => /\.log$/.test(path) && readFileSync(path, 'utf8').includes('highestTaskId\\":4');
  await until("the host's mark", () => filesIn(join(a.home, 'journal')).some(hasMark), { everyMs: 100 });
  await Promise.all([hub.child.stop(), a.relay.stop()]);

  rmSync(hub.home, { recursive: true });
  cpSync(backup, hub.home, { recursive: true });
  await Promise.all([hub.start(), a.startRelay()]);
  expect((await untilLoss(lead)).text).toMatch(/Tasks up to number 4 /);
  expect(await lead.tasks.create({ subject: 'next' })).toMatchObject({ id: 5 });
}, 180_000);

test('the move into a cluster and the death of a hub are no loss', async () => {
  const world = emptyWorld();
  const { hub } = world;
  await hub.start({ args: ['--tls'] });
  const team = world.team();
  await team.token('ci');
  const lead = await team.client('lead', { timeoutMs: 120_000 });
  await addMailAndTasks(lead, 3);
  for (const name of ['two', 'three']) {
    const { stdout: input } = await hub.run(['invite', name, '--hub']);
    await world.furtherHub(name).start({ args: ['--join', '-'], input });
  }
  await addMailAndTasks(lead, 3);
  await hub.crash();
  await hub.start();
  await addMailAndTasks(lead, 1);
  await until('a mark of the last task', () => markOf(hub).highestTaskId === 7, { timeoutMs: 60_000 });
  const { starts } = markOf(hub);
  expect(starts.length).toBeGreaterThanOrEqual(3);
  expect([starts.filter(({ hadLoss }) => hadLoss), lossIn(await lead.teamStatus())]).toEqual([[], undefined]);
  // The other hubs go on tidying.
  await hub.child.stop();
  expect(markOf(hub).rest).toBeUndefined();
}, 300_000);
