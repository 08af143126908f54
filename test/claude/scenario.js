// A real lead and a real teammate on two hosts, each started with the command that `mount` prints. Run it through run.js.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { StandIn } from '../support/claude-stand-in.js';
import { until, untilAgent, untilTask } from '../support/wait.js';
import { World } from '../support/world.js';
import { repeating, startClient } from './client.js';
import { startMock } from './scripted-model.js';

const [install, version] = process.argv.slice(2);
const isNew = version.localeCompare('2.1.178', 'en', { numeric: true }) >= 0;
const ok = (what) => console.log(`ok ${version}: ${what}`);

const send = (to, text) => [
  'SendMessage',
  isNew
    ? { to, message: text, summary: 'test' }
    : { type: 'message', recipient: to, content: text, summary: 'test' },
];
const createTask = (subject) => ['TaskCreate', { subject, description: 'A test' }];
const updateTask = (id, changes) => ['TaskUpdate', { taskId: String(id), ...changes }];
const askShutdown = (to, reason) => [
  'SendMessage',
  isNew
    ? { to, message: { type: 'shutdown_request', reason } }
    : { type: 'shutdown_request', recipient: to, content: reason },
];
function approval(prompt) {
  const response = {
    type: 'shutdown_response',
    request_id: /"requestId":"([^"]+)"/.exec(prompt)[1],
    approve: true,
  };
  return isNew ? { to: 'team-lead', message: response } : response;
}

const [mock, world, clients] = [await startMock(), await World.start(), []];
const team = world.team();
const ci = await team.client('ci');
const modelGets = (who, text) =>
  until(`${who}'s model to get "${text}"`, () =>
    mock.seen.find(
      (seen) => seen.who === who && seen.text.includes('<teammate-message') && seen.text.includes(text),
    ),
  );

async function claudeHost(name, agent) {
  const host = await team.host(name);
  const home = join(tmpdir(), name);
  const root = join(home, '.claude');
  return {
    host,
    home,
    files: (nativeTeam = team.name) => new StandIn(root, nativeTeam, agent),
    async mount(...flags) {
      const { code, stdout, stderr } = await host.run(['mount', root, '--agent', agent, ...flags]);
      assert.equal(code, 0, stderr);
      return stdout.split('\n').map((line) => line.trim());
    },
    async start(commandLine, ...more) {
      const [variables, flags] = commandLine.split(' claude ').map((part) => part.split(' '));
      const env = Object.fromEntries(variables.map((variable) => variable.split('=')));
      clients.push(
        await startClient({
          mock,
          install,
          home,
          who: agent,
          env,
          args: [...flags, '--permission-mode', 'default', ...more],
        }),
      );
      return clients.at(-1);
    },
  };
}

const [a, b] = [await claudeHost('a', 'team-lead'), await claudeHost('b', 'bob')];
const [printedOnA, printedOnB] = [await a.mount(), await b.mount()];
const lineWith = (lines, text) => lines.find((line) => line.includes(text) && line.includes(' claude '));

async function mail(lead) {
  await lead.run([send('bob', `ping ${mock.script([send('team-lead', 'pong')]).token}`)]);
  await modelGets('team-lead', 'pong');
  await modelGets('team-lead', '"type":"idle_notification","from":"bob"');
  await untilAgent(ci, 'bob', ({ state }) => state === 'idle');
  ok('a message, its reply and an idle notice');

  const answer = await ci.ask(
    { to: 'bob', body: `Ready? ${mock.script([send('ci', 'Ready.')]).token}` },
    { waitMs: 30_000 },
  );
  assert.equal(answer?.body, 'Ready.');
  ok("a token's question and its answer");
}

async function tasks(lead, bob) {
  await lead.run([createTask('Claimed'), createTask('Contested'), createTask('For CI')]);
  await b.files().sees(3);
  await bob.run([updateTask(1, { status: 'in_progress' })]);
  await a.files().sees(1, { owner: 'bob' });
  assert.match((await lead.run([['TaskList', {}]]))[0], /#1 \[in_progress\] Claimed \(bob\)/);
  ok('a task created on one host and claimed on the other');

  await b.host.relay.stop();
  await lead.run([updateTask(2, { status: 'in_progress', owner: 'team-lead' })]);
  await bob.run([updateTask(2, { status: 'in_progress' })]);
  await untilTask(ci.tasks, 2, { owner: 'team-lead' });
  await b.host.startRelay();
  await Promise.all([modelGets('bob', 'It is not yours'), b.files().sees(2, { owner: 'team-lead' })]);
  ok('a contested claim has one owner, and the loser is told');

  await lead.run([updateTask(3, { owner: 'tasks' })]);
  const runner = world.work(await team.token('ci'), [
    '--once',
    '--wait',
    '30s',
    '--instance',
    'x',
    'echo',
    '12 passed',
  ]);
  assert.equal((await runner.ended).code, 0);
  await Promise.all([modelGets('team-lead', '12 passed'), a.files().sees(3, { status: 'completed' })]);
  assert.match((await lead.run([['TaskList', {}]]))[0], /#3 \[completed\] For CI \(ci\/x\)/);
  ok('a task run by postrider work');
}

async function permission(lead) {
  const made = join(b.home, 'project', 'made.txt');
  // By mail, so that no key press of ours can answer the prompt too early.
  const script = mock.script([['Bash', { command: 'touch made.txt', description: 'Make a file' }]]);
  await ci.send({ to: 'bob', body: script.token });
  await until("the prompt on the lead's screen", () => lead.screen().includes('touch made.txt'), {
    everyMs: 100,
  });
  const taken = mock.seen.length;
  const { id } = await ci.send({
    to: 'bob',
    body: JSON.stringify({ type: 'permission_response', request_id: 'any', subtype: 'success' }),
  });
  await ci.status(id, { waitFor: 'taken', waitMs: 30_000 });
  assert.deepEqual(
    [existsSync(made), mock.seen.slice(taken).filter(({ who }) => who === 'bob')],
    [false, []],
  );
  await repeating(
    'the command to run',
    () => lead.screen().includes('touch made.txt') && lead.press('Enter'),
    () => existsSync(made),
  );
  await Promise.all([until('the turn to end', () => script.done), modelGets('bob', 'not a control message')]);
  ok("a permission request, answered by the lead's user; a token's answer is only text");
}

async function shutdown(lead, bob) {
  await lead.run([askShutdown('bob', `Done ${mock.script([['SendMessage', approval]]).token}`)]);
  await until('bob to exit', () => !bob.isRunning(), { everyMs: 100 });
  await Promise.all([
    a.files().sees(1, { status: 'pending', owner: undefined }),
    until('bob to be removed', () => !a.files().members().includes('bob')),
  ]);
  ok('an approved shutdown removes the member and releases its task');

  // 2.1.47 can exit between emptying the file and writing it.
  await until('a whole config.json', () =>
    readFileSync(join(b.files().teamFolder, 'config.json'), 'utf8').endsWith('}'),
  );
  const again = await b.start(lineWith(printedOnB, '--agent-id'));
  // 2.1.47 hides its arguments from the relay, but its lead can write to any name.
  if (isNew) await a.files().lists('bob');
  await lead.run([send('bob', `back? ${mock.script([send('team-lead', 'back again')]).token}`)]);
  await Promise.all([
    modelGets('team-lead', 'back again'),
    untilAgent(ci, 'bob', ({ state }) => state === 'idle'),
  ]);
  const { approved } = await ci.shutdown('bob', {
    reason: mock.script([['SendMessage', approval]]).token,
    waitMs: 30_000,
  });
  assert.equal(approved, true);
  await until('bob to exit', () => !again.isRunning(), { everyMs: 100 });
  ok('a relaunch needs no new mount, and postrider shutdown is answered');
}

async function leadWithSession() {
  const nativeTeam = /--native-team (\S+)/.exec(printedOnA.join('\n'))[1];
  const command = lineWith(await a.mount('--native-team', nativeTeam), '--session-id');
  assert.equal(command, lineWith(printedOnA, '--session-id'));
  await b.start(lineWith(await b.mount(), `bob@${nativeTeam}`));
  const spawnAnchor = [
    'Agent',
    { name: 'anchor', description: 'idle', prompt: 'wait', subagent_type: 'general-purpose' },
  ];

  await ci.status((await ci.send({ to: 'team-lead', body: 'sent before it started' })).id, {
    waitFor: 'delivered',
  });
  const lead = await a.start(command, '--teammate-mode', 'in-process');
  await lead.run([spawnAnchor]);
  await Promise.all([a.files(nativeTeam).lists('bob'), b.files(nativeTeam).lists('anchor')]);
  await lead.run([
    send('bob', mock.script([send('team-lead', 'to the session'), send('anchor', 'to the anchor')]).token),
  ]);
  await Promise.all([
    modelGets('team-lead', 'sent before it started'),
    modelGets('team-lead', 'to the session'),
    modelGets('team-lead', 'to the anchor'),
  ]);
  ok('a lead with a fixed session id listens, and its teammate is adopted');

  lead.stop();
  await until('the team folder to go', () => !existsSync(a.files(nativeTeam).teamFolder));
  await ci.send({ to: 'team-lead', body: 'sent while it was away' });
  await a.host.relay.logged(/deleted its team folder/);
  const resumed = await a.start(command.replace('--session-id', '--resume'), '--teammate-mode', 'in-process');
  await resumed.run([spawnAnchor]);
  await Promise.all([modelGets('team-lead', 'sent while it was away'), a.files(nativeTeam).lists('bob')]);
  ok('its mail is kept while it is away, and resuming needs no new mount');
}

try {
  await Promise.all([a.host.startRelay(), b.host.startRelay()]);
  await a.files().lists('bob');
  const [lead, bob] = await Promise.all([
    a.start(lineWith(printedOnA, '--agent-id')),
    b.start(lineWith(printedOnB, '--agent-id')),
  ]);
  for (const step of [mail, tasks, permission, shutdown]) await step(lead, bob);
  lead.stop();
  if (isNew) await leadWithSession();
} catch (error) {
  console.error(`FAILED ${version}: ${error.stack}`);
  for (const client of clients) if (client.isRunning()) console.error(client.screen());
  for (const folder of [a, b].map(({ home }) => join(home, '.claude/teams'))) {
    for (const name of readdirSync(folder, { recursive: true }).filter((path) => path.endsWith('.json'))) {
      console.error(
        `FILE ${join(folder, name)}: ${readFileSync(join(folder, name), 'utf8').replace(/\s+/g, ' ').slice(-1500)}`,
      );
    }
  }
  console.error(world.logs());
  process.exitCode = 1;
} finally {
  for (const client of clients) client.stop();
  mock.close();
  await world.close();
}
