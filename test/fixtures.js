// Mounts each snapshot of files that a real tool wrote, and checks what the other host gets. Usage: node test/fixtures.js FOLDER
import assert from 'node:assert/strict';
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { wakeSettingsSchema } from '../dist/config/wake-settings.js';
import { readScreen } from '../dist/tmux/screen.js';
import { StandIn } from './support/claude-stand-in.js';
import { CrewRun } from './support/pi-crew.js';
import { headersIn, swarmHost } from './support/swarm-stand-in.js';
import { firstOf, until } from './support/wait.js';
import { World } from './support/world.js';
import { readCapture, verdictOf } from './wake/captures.js';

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

/** Every line and status must arrive, and the run must load. A waiting task's question must be put and answered. */
async function checkPiCrew(world, folder, snapshot) {
  const team = world.team();
  const [a, b] = [await team.host('a'), await team.host('b')];
  await a.mount(['leader'], { layout: 'pi-crew' });
  await b.mount(['02_execute'], { layout: 'pi-crew' });
  const { runId: id } = readJson(join(folder, '1-running/manifest.json'));
  const [run, worker] = [a, b].map(({ root }) => new CrewRun(root, { id }));
  for (const layer of ['1-running', snapshot]) {
    for (const name of readdirSync(join(folder, layer), { recursive: true }).filter((one) =>
      /\.jsonl?$/.test(one),
    )) {
      const target = name.startsWith('artifacts-steering') ? run.steeringFile('02_execute') : run.path(name);
      mkdirSync(dirname(target), { recursive: true });
      writeFileSync(target, readFileSync(join(folder, layer, name)));
    }
  }
  cpSync(join(folder, 'events.excerpt.jsonl'), run.path('events.jsonl'));
  const ci = await team.client('ci');
  await Promise.all([a.startRelay(), b.startRelay()]);
  const files = ['mailbox/tasks/02_execute/inbox.jsonl', 'agents/02_execute/live-control.jsonl'];
  const textsIn = (place) =>
    files.map((file) => existsSync(place.path(file)) && readFileSync(place.path(file), 'utf8'));
  await until(`the lines of ${snapshot}`, () => textsIn(worker).join() === textsIn(run).join());
  const lines = run.lines(files[0]);
  await until('the statuses', () =>
    lines.every((line) => worker.statusOf(line.id) === run.statusOf(line.id)),
  );
  await until('the steer', () => worker.steersOf('02_execute').join() === 'Stop and rerun the cart tests');
  assert.ok(!/"\/home\/dev/.test(JSON.stringify(worker.load())));
  const { status, waiting } = worker.task('02_execute');
  if (status === 'waiting') {
    const question = await firstOf(ci.receive());
    assert.deepEqual(
      [question.body, question.data.options],
      ['Round per line or per cart?', ['line', 'cart']],
    );
    await ci.respond(question.id, { body: 'Per cart.' });
    await until('the answer', () =>
      worker.mailFor('02_execute').some((line) => line.questionId === waiting.questionId),
    );
  }
  return `${lines.length} lines, a task that is ${status}`;
}

/** A capture's name says whether its agent may be typed to. */
function checkScreens(folder) {
  if (!existsSync(folder)) return `no ${folder}, passed over`;
  const names = readdirSync(folder);
  for (const name of names) {
    const verdict = verdictOf(readScreen(readCapture(join(folder, name)), wakeSettingsSchema.parse({})));
    assert.equal(
      verdict === 'idle',
      !/busy|stuck|dialog|draft|typed/.test(name),
      `${name} is taken for ${verdict}`,
    );
  }
  return `${names.length} captures`;
}

console.log(`screens: ${checkScreens(join(process.argv[2], '../samples/screens'))}`);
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
  for (const snapshot of ['2-waiting', '3-answered', '4-requeued']) {
    await world.tidy();
    console.log(
      `pi-crew/${snapshot}: ${await checkPiCrew(world, join(process.argv[2], 'pi-crew'), snapshot)}`,
    );
  }
} catch (error) {
  console.error(world.logs());
  throw error;
} finally {
  await world.close();
}
