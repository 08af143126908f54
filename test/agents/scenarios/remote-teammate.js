// A plain Claude lead gets work done on a host that shares no repository with it, by a teammate and by a runner.
import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { git, repositoryIn, writeFiles } from '../../code/repositories.js';
import { MAIN } from '../../support/processes.js';
import { until, untilTask } from '../../support/wait.js';
import { mergeJson } from '../clients/settings.js';
import { clientHost, WAITING } from '../spawning.js';
import { Scenario } from '../team.js';
import { Terminal } from '../terminal.js';

const sendMessage = (to, message) => ['SendMessage', { to, message, summary: 'test' }];
const spawn = (name, prompt, more) => [
  'Agent',
  { name, description: 'test', prompt, subagent_type: 'general-purpose', ...more },
];
const bash = (command) => ['Bash', { command, description: 'test' }];
const approval = (text) => ({
  to: 'team-lead',
  message: { type: 'shutdown_response', request_id: /"requestId":"([^"]+)"/.exec(text)[1], approve: true },
});

async function play(scenario) {
  const { agent: lead, model, boss, host, team, world } = scenario;
  const hears = (text) =>
    model.untilSeen('claude', text, WAITING).then(async (seen) => (await lead.untilIdle(), seen.text));
  const hostOf = async (name) => (await boss.agents()).find((agent) => agent.name === name)?.host;
  const panes = () =>
    lead.terminal
      .tmux('list-panes', '-a', '-F', '#{pane_dead}')
      .split('\n')
      .filter((dead) => dead === '0').length;
  const members = () =>
    readFileSync(join(host.home, 'claude', team.name, 'shop/teams', team.name, 'config.json'), 'utf8');
  const fileOf = (name) => readFileSync(join(lead.project, name), 'utf8');

  repositoryIn(lead.project, {
    'price.txt': '1\n',
    'test.sh': 'echo checking; test "$(cat price.txt)" = 3\n',
  });
  git(lead.project, 'config', 'user.name', 'Test');
  git(lead.project, 'config', 'user.email', 'test@localhost');
  writeFileSync(
    join(lead.home, 'bin/postrider'),
    `#!/bin/sh\nPOSTRIDER_HOME=${host.home} exec node ${MAIN} "$@"`,
    { mode: 0o755 },
  );
  mergeJson(join(lead.home, '.claude/settings.json'), {
    permissions: { allow: ['Bash(postrider:*)', 'Bash(git:*)'] },
  });
  lead.env.LEADS_SECRET = 'for this machine only';
  assert.match(await scenario.postrider(['setup', 'claude', '--code', '--as', 'shop']), /tmux pane/);
  const rack = await clientHost(team, 'rack', 'claude', model);
  await rack.offer('gpu', '--code');
  await Promise.all([host.startRelay(), rack.serve()]);
  await lead.start({ columns: 300 });
  await scenario.untilState('idle');

  const edit = model.script(
    [
      bash('echo 2 >price.txt && git commit -qam "Raise the price" && echo "secret: $LEADS_SECRET."'),
      sendMessage('team-lead', 'The price is raised'),
    ],
    { who: rack.owner.who },
  );
  await lead.run([spawn('gpu-trainer', edit.token, { mode: 'bypassPermissions' })]);
  assert.match(await hears('runs on host rack'), /postrider task pull 1/);
  assert.equal(await hostOf('gpu-trainer'), 'rack');
  scenario.ok("a teammate named for a profile starts on that profile's host");

  await lead.untilScreen('Raise the price').catch(async (error) => {
    throw new Error(`${error.message}\n${await rack.screenOf('gpu-trainer')}`);
  });
  await lead.until(
    'the command to run',
    () => (lead.screen().includes('Raise the price') && lead.press('Enter'), edit.results.length > 0),
    { everyMs: 1000 },
  );
  assert.match(edit.results[0], /secret: \./);
  scenario.ok(
    "it gets the prompt and none of the lead's environment, and the lead's user answers its permission request",
  );

  await hears('The price is raised');
  assert.equal(fileOf('price.txt'), '1\n');
  await lead.run([bash('postrider task pull 1'), bash('git merge postrider/1')]);
  assert.deepEqual(
    [fileOf('price.txt'), git(lead.project, 'log', '-1', '--format=%s')],
    ['2\n', 'Raise the price'],
  );
  scenario.ok('it replies, and the lead merges its commit');

  await rack.relay.stop('SIGKILL');
  await rack.serve();
  await lead.run([spawn('gpu-second', 'wait')]);
  await hears(/gpu-second is not running: No host has room/);
  await until(
    'it to leave the team',
    async () => !members().includes('gpu-second') && !(await hostOf('gpu-second')),
    WAITING,
  );
  scenario.ok('the lead is told when there is no room');

  const reason = model.script([['SendMessage', approval]], { who: rack.owner.who }).token;
  await lead.run([sendMessage('gpu-trainer', { type: 'shutdown_request', reason })]);
  await hears('The agent gpu-trainer on host rack (task 1) has exited with code 0');
  await until('its pane to close', () => panes() === 1, WAITING);
  await until("the lead's client to drop it", () => !members().includes('gpu-trainer'), WAITING);
  assert.deepEqual(
    [await hostOf('gpu-trainer'), readdirSync(join(rack.owner.home, '.claude/teams'))],
    [undefined, []],
  );
  scenario.ok("after a restart of its relay it shuts down at the lead's word, and its pane closes");

  const local = model.script([sendMessage('team-lead', 'Here beside you')], { who: 'claude' });
  await lead.run([spawn('helper', local.token)]);
  await hears('Here beside you');
  await until('the helper to join', async () => (await hostOf('helper')) === 'laptop', WAITING);
  scenario.ok('any other teammate stays local');

  writeFiles(lead.project, { 'notes.txt': 'Not committed\n' });
  const runner = world.work(await team.token('ci'), [
    '--code',
    '--retry-on',
    'none',
    '--',
    'sh',
    '-c',
    'cat notes.txt; sh test.sh || { echo 3 >price.txt; echo "the price is wrong"; exit 1; }',
  ]);
  const [created] = await lead.run([
    ['TaskCreate', { subject: 'Run the tests', description: 'Fix what fails' }],
  ]);
  const id = Number(/#(\d+)/.exec(created)[1]);
  await lead.run([['TaskUpdate', { taskId: String(id), owner: 'tasks' }]]);
  const [pick] = /git cherry-pick [^"\\]+/.exec(await hears(`postrider task pull ${id}`));
  await untilTask(boss.tasks, id, { status: 'failed', attempts: 1 });
  const [log] = await lead.run([
    bash(`postrider task logs ${id}`),
    bash(`postrider task pull ${id}`),
    bash(pick),
  ]);
  assert.match(log, /Not committed\nchecking\nthe price is wrong/);
  assert.equal(fileOf('price.txt'), '3\n');
  await lead.run([sendMessage('tasks', 'Run the tests again')]);
  await untilTask(boss.tasks, id + 1, { status: 'completed', result: 'Not committed\nchecking\n' });
  writeFiles(lead.project, { 'notes.txt': 'Changed since\n' });
  await hears(`"id":${id + 1}`);
  await lead.run([['TaskUpdate', { taskId: String(id), owner: 'tasks' }]]);
  await untilTask(boss.tasks, id, { status: 'completed', result: 'Changed since\nchecking\n' });
  await runner.stop();
  scenario.ok('it gives the tests to a runner, and gets the log and a fix');

  await lead.untilIdle();
  await lead.run([spawn('gpu-last', 'wait')]);
  await hears('gpu-last runs on host rack');
  lead.terminal.close();
  await until('it to be stopped', async () => (await boss.spawns.list()).length === 0, WAITING);
  assert.ok(!existsSync(join(rack.owner.project, 'price.txt')));
  scenario.ok("a remote teammate ends with the lead's terminal");

  lead.terminal = new Terminal({
    command: ['-u', 'TMUX', '-u', 'TMUX_PANE', 'claude'],
    cwd: lead.project,
    env: lead.env,
  });
  await lead.untilIdle();
  await scenario.untilState('idle');
  const [far, near] = ['gpu-far', 'near'].map((name) => [
    name,
    model.script([sendMessage('team-lead', `This is ${name}`)]).token,
  ]);
  await lead.run([spawn(...far), spawn(...near)]);
  for (const [name] of [far, near]) await hears(`This is ${name}`);
  assert.equal(await hostOf('gpu-far'), 'rack');
  scenario.ok('a lead outside tmux spawns a remote and a local teammate too');
  await lead.kill();
  await until('it to be stopped', async () => (await boss.spawns.list()).length === 0, WAITING);
  scenario.ok('a remote teammate ends when that lead is killed');
}

await Scenario.of('claude', play, { name: 'shop' });
