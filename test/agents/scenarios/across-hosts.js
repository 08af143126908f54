// A plain Claude lead on one host gets work done by Codex on another, and nobody types but the lead's user.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { circle, loopsIn, triangleIn } from '../../loops/support.js';
import { MAIN } from '../../support/processes.js';
import { numbered, until, untilAgent, untilTask } from '../../support/wait.js';
import { World } from '../../support/world.js';
import { Agent, CLIENTS } from '../agent.js';
import { ScriptedModel } from '../model/server.js';

if (!CLIENTS.includes('claude') || !CLIENTS.includes('codex')) {
  console.log('skipped: across hosts needs claude and codex');
  process.exit(0);
}

const ok = (what) => console.log(`ok across hosts: ${what}`);
const LOOP_REPLIES = 4;
/** How long the clients are watched for a wake that must not come. */
const QUIET_MS = 6000;
const [model, world] = await Promise.all([
  ScriptedModel.start(),
  World.start({ limits: { loopReplies: LOOP_REPLIES } }),
]);
const team = world.team();

async function startOn(hostName, client) {
  const host = await team.host(hostName);
  const agent = new Agent(client, { model, env: host.env });
  const { code, stderr } = await agent.exec(['node', MAIN, 'setup', client]);
  assert.equal(code, 0, stderr);
  await host.startRelay();
  return Object.assign(await agent.start(), { host });
}

const lead = await startOn('laptop', 'claude');
const codex = await startOn('rack', 'codex');
const observer = world.client({ token: lead.host.token });
await untilAgent(observer, 'codex', ({ state }) => state === 'idle');
ok('both are set up, and started with no flags');

const REPORT = 'All 42 tests pass';
const working = model.script(
  [
    ['postrider/read_mail'],
    ['postrider/task_claim'],
    ['exec_command', { cmd: `echo ${REPORT} > report.txt` }],
    [
      'postrider/task_finish',
      (_, results) => ({ id: Number(/hold task (\d+)/.exec(results[1])[1]), result: REPORT }),
    ],
    ['postrider/send', { to: 'team-lead', body: 'The report is written', attachments: ['report.txt'] }],
  ],
  { when: /new mail/, who: 'codex' },
);
await lead.run([
  ['postrider/task_add', { subject: 'Run the tests', description: 'Write the outcome to report.txt' }],
  ['SendMessage', { to: 'codex', summary: 'A task', message: 'Please take the task on the board' }],
]);
await codex.until('the work to be done', () => working.isDone);
assert.match(working.results[0], /from team-lead[^]*> Please take the task on the board/);
assert.match(working.results[1], /Write the outcome to report.txt/);
assert.equal(readFileSync(join(codex.project, 'report.txt'), 'utf8'), `${REPORT}\n`);
await untilTask(observer.tasks, 1, { status: 'completed', owner: 'codex', result: REPORT });
ok("Codex is woken by the lead's SendMessage, and claims and finishes the task");

for (const words of [REPORT, 'The report is written']) {
  await model.untilSeen('claude', words);
  await lead.untilIdle();
  assert.equal(
    model.seen.filter(({ who, text }) => who === 'claude' && text.includes(words)).length,
    1,
    words,
  );
}
ok('the lead hears the result and the message, once each');

await codex.untilIdle();
const answering = model.script(
  [
    ['postrider/read_mail'],
    [
      'postrider/send',
      (_, [mail]) => ({ to: 'team-lead', reply_to: /, id ([\w-]+)/.exec(mail)[1], body: 'Nine seconds' }),
    ],
  ],
  { when: /new mail/, who: 'codex' },
);
const [answer] = await lead.run([
  ['postrider/ask', { to: 'codex', body: 'How long did it take?', wait_seconds: 50 }],
]);
assert.match(answer, /^> .*Nine seconds/m);
await answering.untilDone();
ok("Codex answers the lead's question");

await codex.untilIdle();
const reading = model.script([['postrider/read_mail']], { when: /new mail/, who: 'codex' });
const lines = numbered(2000, 'a "quoted" line ');
await observer.send({ to: 'codex', body: lines.join('\n') }, { agent: 'team-lead' });
const [page] = await reading.untilDone();
const shown = page.match(/(?<=^> ).*/gm);
assert.deepEqual(shown, lines.slice(0, shown.length));
assert.match(page, /For the rest, call read_mail/);
ok('a full page reaches the model with nothing cut out by Codex');

await Promise.all([codex.untilIdle(), lead.untilIdle()]);
const programs = await triangleIn(team);
const first = await programs[2].send({ to: 'ann', body: 'Done' });
const replies = await circle(programs, first.id, LOOP_REPLIES);
const { subject: thread } = await until('the thread to be paused', async () => (await loopsIn(observer))[0]);
const seenBefore = model.seen.length;
const woken = model.script([['postrider/read_mail']], { when: /new mail/, who: 'codex' });
await programs[1].send({ to: ['codex', 'team-lead'], body: 'Thanks again', replyTo: replies.at(-1).id });
await sleep(QUIET_MS);
assert.deepEqual(
  model.seen.slice(seenBefore).map(({ who, text }) => [who, text]),
  [],
);
ok('both sleep through mail in a paused thread');

const resumed = await lead.host.run(['resume', thread]);
assert.equal(resumed.code, 0, resumed.stderr);
assert.match((await woken.untilDone())[0], /^> Thanks again/m);
await model.untilSeen('claude', 'Thanks again');
ok('both are woken for it after "postrider resume"');

await lead.host.untilTeamIsHealthy();
ok('the team is healthy');

await Promise.all([lead.kill(), codex.kill()]);
await world.close();
model.close();
