// Two projects of one user lead one team under two names, beside a teammate that was started by flags on another host.
import assert from 'node:assert/strict';
import { copyFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { until, untilTask } from '../../support/wait.js';
import { Agent } from '../agent.js';
import { mergeJson } from '../clients/settings.js';
import { Scenario } from '../team.js';

const WAITING = { timeoutMs: 120_000, everyMs: 100 };
const sendMessage = (to, message) => ['SendMessage', { to, message, summary: 'test' }];

async function play(scenario) {
  const { agent: lead, model, boss, host, team } = scenario;
  const hears = (who, text) => model.untilSeen(who, text, WAITING);
  const config = join(lead.home, '.claude');
  const env = { CLAUDE_CONFIG_DIR: config, IS_SANDBOX: '1' };
  const shop = new Agent('claude', {
    model,
    who: 'shop',
    home: lead.home,
    project: join(lead.home, 'shop'),
    env,
  });
  const state = join(config, '.claude.json');
  copyFileSync(join(lead.home, '.claude.json'), state);
  mergeJson(join(config, 'settings.json'), {
    skipDangerousModePermissionPrompt: true,
    hooks: {
      UserPromptSubmit: [{ hooks: [{ type: 'command', command: 'if grep -q Vetoed; then exit 2; fi' }] }],
    },
  });

  await scenario.postrider(['setup', 'claude']);
  await assert.rejects(scenario.postrider(['setup', 'claude'], shop), /--as /);
  await scenario.postrider(['setup', 'claude', '--as', 'shop'], shop);
  await host.startRelay();
  await Promise.all([lead.start(), shop.start({ args: ['--dangerously-skip-permissions'] })]);
  await Promise.all([scenario.untilState('idle'), scenario.untilState('idle', 'shop')]);

  const senderIn = (text) => /from="([^"]+)"/.exec(text)[1];
  const answer = [
    'SendMessage',
    (text) => ({ to: senderIn(text), message: 'Shop is open', summary: 'test' }),
  ];
  const create = ['TaskCreate', { subject: 'Stock up', description: 'A test' }];
  const claim = ['TaskUpdate', { taskId: '1', status: 'in_progress', owner: 'team-lead' }];
  model.script([answer, create, claim], { when: /Are you open/, who: 'shop' });
  await lead.run([sendMessage('shop', 'Are you open?')]);
  assert.equal(senderIn((await hears('claude', 'Shop is open')).text), 'shop');
  await untilTask(boss.tasks, 1, { owner: 'shop', status: 'in_progress' });
  await until('the task', async () => /Stock up \(shop\)/.test((await lead.run([['TaskList']]))[0]), WAITING);
  scenario.ok('a lead with --as, CLAUDE_CONFIG_DIR and no permission prompts works with another project');

  await shop.untilIdle();
  const vetoed = model.script([['postrider/read_mail']], { when: /new mail/, who: 'shop' });
  await scenario.send('Vetoed by a hook', 'shop');
  assert.match((await vetoed.untilDone(WAITING))[0], /Vetoed by a hook/);
  await shop.untilIdle();
  scenario.ok("mail whose prompt the user's own hook has blocked is not lost");

  const long = model.script([['postrider/read_mail']], { when: /new mail/, who: 'shop' });
  await scenario.send(`A long report\n${'line\n'.repeat(50_000)}`, 'shop');
  assert.match((await long.untilDone(WAITING))[0], /A long report/);
  await shop.untilIdle();
  await shop.exit();
  await scenario.postrider(['setup', 'claude', '--undo'], shop);
  assert.doesNotMatch(readFileSync(state, 'utf8'), /"postrider"/);
  assert.ok(!existsSync(join(shop.project, '.claude/settings.local.json')));
  scenario.ok('a long message is left to read_mail, and --undo takes our settings out');

  const far = await team.host('far');
  const bob = new Agent('claude', { model, who: 'bob', env: { CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS: '1' } });
  await far.mount(['bob'], { folder: join(bob.home, '.claude'), layout: 'claude-teams' });
  await far.startRelay();
  await bob.start({
    args: ['--agent-id', `bob@${team.name}`, '--agent-name', 'bob', '--team-name', team.name],
  });
  const touch = model.script([['Bash', { command: 'touch made.txt', description: 'Make a file' }]]);
  const spawn = [
    'Agent',
    { name: 'anchor', description: 'idle', prompt: 'wait', subagent_type: 'general-purpose' },
  ];
  model.script([spawn], { when: /permission request from bob/ });
  await scenario.send(touch.token, 'bob');
  await lead.untilScreen('touch made.txt');
  await lead.until(
    'the command to run',
    () => (
      lead.screen().includes('touch made.txt') && lead.press('Enter'),
      existsSync(join(bob.project, 'made.txt'))
    ),
    { everyMs: 1000 },
  );
  await hears('claude', '"type":"idle_notification","from":"bob"');
  await lead.untilIdle();
  scenario.ok("a remote teammate's permission request is announced, and shown once a teammate is alive");

  const approve = (text) => ({
    to: 'team-lead',
    message: { type: 'shutdown_response', request_id: /"requestId":"([^"]+)"/.exec(text)[1], approve: true },
  });
  const reason = model.script([['SendMessage', approve]]).token;
  await lead.run([sendMessage('bob', { type: 'shutdown_request', reason })]);
  await hears('claude', '"type":"shutdown_approved"');
  await until('bob to exit', () => !bob.terminal.isRunning(), WAITING);
  scenario.ok('it shuts that teammate down, and hears the answer');
}

await Scenario.of('claude', play, { name: 'team-lead' });
