// Mounts each snapshot of files that a real tool wrote, and checks what the other host gets. Usage: node test/fixtures.js FOLDER
import assert from 'node:assert/strict';
import { chmodSync, cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { StandIn } from './support/claude-stand-in.js';
import { headersIn, swarmHost } from './support/swarm-stand-in.js';
import { until } from './support/wait.js';
import { World } from './support/world.js';

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));
const foldersIn = (folder) =>
  existsSync(folder)
    ? readdirSync(folder, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? entry.name : []))
    : [];

async function checkClaudeSnapshot(world, snapshot) {
  const folder = foldersIn(join(snapshot, 'teams')).find((name) =>
    existsSync(join(snapshot, 'teams', name, 'config.json')),
  );
  if (!folder) return undefined;
  const { name: nativeTeam } = readJson(join(snapshot, 'teams', folder, 'config.json'));
  const inboxFolder = nativeTeam.replace(/[^\w-]/g, '-');
  const [here, there] =
    snapshot.includes('teammate-side') || snapshot.includes('second-host')
      ? ['bob', 'team-lead']
      : ['team-lead', 'bob'];
  const team = world.team();
  const [a, b] = [await team.host('a'), await team.host('b')];
  cpSync(snapshot, a.root, { recursive: true });
  for (const path of ['', ...readdirSync(a.root, { recursive: true })]) chmodSync(join(a.root, path), 0o700);
  const [source, target] = [a, b].map(({ root }) => new StandIn(root, folder, there));
  const entries = new StandIn(a.root, inboxFolder, there)
    .inbox()
    .filter(({ from, read }) => from === here && !read);
  const tasks = source
    .taskIds()
    .map((id) => source.task(id))
    .filter(({ metadata }) => !metadata?._internal);

  await b.mount([there], { layout: 'claude-teams', options: { nativeTeam } });
  await a.mount([here], { layout: 'claude-teams', options: { nativeTeam: folder } });
  await Promise.all([a.startRelay(), b.startRelay()]);
  const arrived = () => new StandIn(b.root, inboxFolder, there).inbox().filter(({ from }) => from === here);
  await until(`the mail of ${snapshot}`, () => arrived().length >= entries.length);
  assert.deepEqual(arrived(), entries);
  for (const { id, subject, description, activeForm, blockedBy } of tasks)
    await target.sees(id, { subject, description, activeForm, blockedBy });
  assert.deepEqual(
    target.taskIds(),
    tasks.map(({ id }) => Number(id)),
  );
  return `${entries.length} entries, ${tasks.length} tasks`;
}

/** Notes must arrive as the stock daemon delivered them. The commits of the rest are not to be had, so those must fail. */
async function checkSwarmForge(world, folder) {
  const team = world.team();
  const [a, b] = [
    await swarmHost(team, 'a', ['architect', 'coder']),
    await swarmHost(team, 'b', ['cleaner']),
  ];
  await Promise.all([a.host.startRelay(), b.host.startRelay()]);
  const unstamped = (text) => text.replace(/^enqueued_at: .*$/m, 'enqueued_at:');
  const names = readdirSync(join(folder, '1-sent-as-queued'));
  let compared = 0;
  for (const name of names) {
    const text = readFileSync(join(folder, '1-sent-as-queued', name), 'utf8');
    const { from, to, commit } = headersIn(text);
    const sender = a.roles[from];
    writeFileSync(sender.path('outbox', name), text);
    if (commit && to !== 'coder') {
      await sender.has('failed', name);
      assert.match(sender.read('failed', `${name}.err`), new RegExp(commit));
      continue;
    }
    for (const recipient of to.split(',')) {
      const role = a.roles[recipient] ?? b.roles[recipient];
      await role.has('inbox/new', name);
      const stock = readFileSync(join(folder, '2-inbox-new', recipient, name), 'utf8');
      assert.equal(unstamped(role.read('inbox/new', name)), unstamped(stock));
      compared++;
    }
  }
  assert.ok(compared > 0);
  return `${names.length} handoffs, ${compared} copies as the daemon wrote them`;
}

const fixtures = join(process.argv[2], 'claude-teams');
const world = await World.start();
try {
  for (const version of foldersIn(fixtures)) {
    for (const name of foldersIn(join(fixtures, version))) {
      console.log(
        `${version}/${name}: ${(await checkClaudeSnapshot(world, join(fixtures, version, name))) ?? 'no roster, passed over'}`,
      );
      await world.tidy();
    }
  }
  console.log(`swarmforge: ${await checkSwarmForge(world, join(process.argv[2], 'swarmforge'))}`);
} catch (error) {
  console.error(world.logs());
  throw error;
} finally {
  await world.close();
}
