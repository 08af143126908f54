// Plain `claude` as the lead of a project that was set up.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { until, untilTask } from '../../support/wait.js';
import { Agent } from '../agent.js';
import { mergeJson } from '../clients/settings.js';
import { Scenario } from '../team.js';

const WAITING = { timeoutMs: 60_000, everyMs: 100 };
const sendMessage = (to, message) => ['SendMessage', { to, message, summary: 'test' }];
const updateTask = (id, changes) => ['TaskUpdate', { taskId: String(id), ...changes }];
const spawn = (name, prompt = 'wait') => [
  'Agent',
  { name, description: 'test', prompt, subagent_type: 'general-purpose' },
];

function approval(prompt) {
  const request_id = /"requestId":"([^"]+)"/.exec(prompt)[1];
  return { to: 'team-lead', message: { type: 'shutdown_response', request_id, approve: true } };
}

async function play(scenario) {
  const { agent, model, boss, host } = scenario;
  const sent = [];
  const send = (body, to) => (sent.push(body), scenario.send(body, to));
  const hears = (body, who = 'claude') => model.untilSeen(who, body, WAITING);
  const timesHeard = (body) => model.seen.reduce((sum, { text }) => sum + text.split(body).length - 1, 0);
  const untilProblem = (code) =>
    until(code, async () => (await boss.teamStatus()).problems.find((one) => one.code === code), WAITING);
  const untilListed = (name, isListed = true) =>
    until(
      `${name} to come or go`,
      async () => (await boss.agents()).some((one) => one.name === name) === isListed,
      WAITING,
    );
  async function nextMail() {
    for await (const message of boss.receive({ signal: AbortSignal.timeout(WAITING.timeoutMs) })) {
      await message.ack();
      if (message.kind === 'message') return message;
    }
  }
  async function exchange(body) {
    const { id } = await send(body);
    await hears(body);
    assert.equal((await boss.status(id, { waitFor: 'taken', waitMs: 30_000 })).deliveries[0].state, 'taken');
    await agent.untilIdle();
  }

  assert.match(await scenario.postrider(['setup', 'claude']), /No relay is running/);
  await scenario.setsUp();
  const settings = join(agent.project, '.claude/settings.local.json');
  mergeJson(settings, { teammateMode: 'in-process' });
  await host.startRelay();
  await scenario.joinsAtPlainStart();

  const reply = model.script([sendMessage('boss', 'It is Lima.')], { when: /capital of Peru/ });
  const askedAt = Date.now();
  const question = await send('What is the capital of Peru?');
  const { at, text } = await hears('capital of Peru');
  assert.match(text, /not typed by your user/);
  const { from, body, replyTo } = await nextMail();
  assert.deepEqual([from, body, replyTo], ['team-lead', 'It is Lima.', question.id]);
  await reply.untilDone();
  await agent.untilIdle();
  scenario.ok(`it is woken before its first prompt (in ${at - askedAt} ms), and replies with SendMessage`);

  const held = await agent.keepBusy();
  await scenario.untilState('working');
  await send('This came while you worked');
  await scenario.assertQuiet();
  assert.doesNotMatch(agent.screen(), /while you worked/);
  held.release();
  await hears('while you worked');
  await scenario.untilState('idle');
  await agent.keepBusy();
  await send('This came before an interrupt');
  agent.press('Escape');
  await hears('before an interrupt');
  await agent.untilIdle();
  scenario.ok('it is not disturbed when busy, and is woken after the turn, or after Esc');

  await agent.type('half a thought');
  await exchange('This came while you typed');
  assert.match(agent.driver.draft(agent.screen()), /half a thought/);
  for (let number = 0; number < 40; number++)
    await send(`Rapid ${number}.`).then(() => hears(`Rapid ${number}.`));
  await agent.untilIdle();
  scenario.ok(
    'a draft is kept, and 40 messages in a row are heard, which is more than its socket takes at once',
  );

  const task = await boss.tasks.create({ subject: 'Count the llamas' });
  await until('the task', async () => /llamas/.test((await agent.run([['TaskList']]))[0]), WAITING);
  await agent.run([
    ['TaskCreate', { subject: 'Stays open', description: 'A test' }],
    updateTask(task.id, { status: 'in_progress', owner: 'team-lead' }),
  ]);
  await untilTask(boss.tasks, task.id, { status: 'in_progress', owner: 'team-lead' });
  await agent.run([updateTask(task.id, { status: 'completed' })]);
  await untilTask(boss.tasks, task.id, { status: 'completed', owner: 'team-lead' });
  const open = await untilTask(boss.tasks, task.id + 1, { subject: 'Stays open' });
  scenario.ok('it claims, finishes and makes tasks with its stock tools');

  async function teammateComesAndGoes(name) {
    const names = async () => (await boss.agents()).map((one) => one.name).sort();
    const before = await names();
    let isOver = false;
    const stream = (async () => {
      for (let number = 0; !isOver; number++)
        await send(`Beside ${name} ${number}.`).then(() => hears(`Beside ${name} ${number}.`));
    })();
    const work = model.script([sendMessage('boss', `From ${name}`)], { hold: true });
    const leave = model.script([['SendMessage', approval]]);
    const dismiss = ['SendMessage', { to: name, message: { type: 'shutdown_request', reason: leave.token } }];
    const starting = model.script([spawn(name, work.token)]);
    await send(starting.token);
    await Promise.all([work.untilHeld(WAITING), untilListed(name)]);
    assert.equal((await nextMail()).from, name);
    await send(`While ${name} works.`).then(() => hears(`While ${name} works.`));
    assert.deepEqual(await names(), [...before, name].sort());
    const online = (await boss.agents()).filter(
      (one) => /^team-lead-/.test(one.name) && one.state !== 'offline',
    );
    assert.deepEqual(online, []);
    work.release();
    await send(model.script([dismiss]).token);
    await untilListed(name, false);
    isOver = true;
    await stream;
    await exchange(`After ${name}.`);
  }
  await teammateComesAndGoes('inner');
  scenario.ok('it hears its mail as an in-process teammate comes, works and goes');

  const second = await new Agent('claude', { model, who: 'second', home: agent.home }).start();
  await scenario.untilState('idle', 'team-lead-2');
  const nudged = model.script([['postrider/read_mail']], { when: /new mail/, who: 'second' });
  await send('For the second window', 'team-lead-2');
  assert.match((await nudged.untilDone(WAITING)).join(), /For the second window/);
  assert.match((await second.run([['postrider/team']])).join(), /team-lead-2/);
  await exchange('For the first window');
  await agent.prompt('/clear');
  await exchange('This came after /clear');
  await agent.run([sendMessage('boss', 'Sent after /clear')]);
  assert.equal((await nextMail()).body, 'Sent after /clear');
  scenario.ok('a second window has a name of its own, and /clear changes nothing');

  await host.relay.stop();
  await agent.run([sendMessage('boss', 'Sent with no relay')]);
  await agent.exit();
  await host.startRelay();
  assert.equal((await nextMail()).body, 'Sent with no relay');
  await scenario.untilState('offline');
  await send('This came while you were away');
  const other = new Agent('claude', {
    model,
    who: 'other',
    home: agent.home,
    project: join(agent.home, 'project2'),
  });
  await other.start();
  await other.run([]);
  assert.doesNotMatch(JSON.stringify(model.seen.at(-1).tools), /postrider/);
  assert.equal((await agent.exec(['claude', '-p', 'hello'])).code, 0);
  await scenario.assertQuiet();
  assert.equal(timesHeard('while you were away'), 0);
  assert.match((await untilProblem('lead_outside_team')).fix, /Start "claude" there again/);
  await Promise.all([second.exit(), other.exit()]);
  scenario.ok('mail leaves after its session has ended, and no other window or project takes what waits');

  async function carriesOver(waiting, start) {
    await start();
    await hears(waiting);
    await agent.untilIdle();
    const [list] = await agent.run([['TaskList'], sendMessage('boss', `Heard: ${sent.length}`)]);
    assert.match(list, /\[pending\] Stays open/);
    assert.equal((await nextMail()).body, `Heard: ${sent.length}`);
  }
  await carriesOver('while you were away', () => agent.launch());
  for (const args of [[], ['--continue']]) {
    await agent.keepBusy();
    const { id } = await send(`Unread at a kill [${args}]`);
    await boss.status(id, { waitFor: 'delivered', waitMs: 30_000 });
    await agent.kill();
    await carriesOver(`Unread at a kill [${args}]`, () => agent.launch({ args }));
  }
  const sessionOf = (seen) => JSON.parse(seen.body.metadata.user_id).session_id;
  await agent.prompt(`/resume ${sessionOf(await hears('after /clear'))}`);
  await agent.untilScreen('after /clear');
  await carriesOver('after /resume', () => send('This came after /resume'));
  assert.deepEqual(await boss.tasks.get(open.id), open);
  await assert.rejects(boss.tasks.get(open.id + 1), { code: 'not_found' });
  scenario.ok('mail and open tasks carry over an exit, a kill, --continue and /resume');

  mergeJson(settings, { teammateMode: 'tmux' });
  await agent.exit();
  await agent.start();
  await teammateComesAndGoes('outer');
  scenario.ok('so it does with a teammate in a pane, whose MCP server adds no agent');

  mergeJson(settings, { crossSessionInbound: 'refuse' });
  const byPane = scenario.onNudge();
  await send('This may not use the socket');
  await scenario.untilRead(byPane, 'may not use the socket');
  assert.match((await untilProblem('wake_failing')).text, /crossSessionInbound/);
  scenario.ok('with messages from other sessions refused, it is woken through tmux, and that is reported');

  await scenario.assertQuiet();
  const isToken = (text) => text.startsWith('RUN_');
  assert.deepEqual(
    sent.filter((text) => !isToken(text) && timesHeard(text) !== 1),
    [],
  );
  scenario.ok(`each of ${sent.length} messages was heard once`);
}

await Scenario.of('claude', play, { name: 'team-lead' });
