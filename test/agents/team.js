// What every client must do once `postrider setup` has connected it. A scenario adds what is special about its own.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { MAIN } from '../support/processes.js';
import { until, untilTask } from '../support/wait.js';
import { World } from '../support/world.js';
import { Agent, CLIENTS } from './agent.js';
import { ScriptedModel } from './model/server.js';

/** In the text that wakes an agent. */
export const NUDGE = /read_mail/;
/** How long a client is watched for something that must not happen. */
const QUIET_MS = 4000;
const WAITING = { timeoutMs: 120_000, everyMs: 100 };

/** A hub, a host for the client, and `boss`, a program that sends it mail and tasks. */
export class Scenario {
  /** Runs `play` unless this run leaves the client out. `settings` are the host's config.json. */
  static async of(client, play, { name = client, settings } = {}) {
    if (!CLIENTS.includes(client)) return;
    const [world, model] = [await World.start(), await ScriptedModel.start()];
    const team = world.team();
    const host = await team.host('laptop');
    if (settings) host.configure(settings);
    const boss = await team.client('boss');
    // With no POSTRIDER_HOME: what `setup` writes must be enough.
    const agent = new Agent(client, { model });
    const scenario = Object.assign(new Scenario(), { client, name, world, model, team, host, boss, agent });
    try {
      await play(scenario);
    } catch (error) {
      console.error(agent.terminal?.isRunning() ? agent.screen() : '', (await boss.teamStatus()).problems);
      throw error;
    } finally {
      model.close();
      await world.close();
    }
  }

  ok(what) {
    console.log(`ok ${this.client}: ${what}`);
  }

  /** Runs a command that must succeed, in the agent's project. Resolves with its stdout. */
  async postrider(args, agent = this.agent) {
    const { code, stdout, stderr } = await agent.exec(['node', MAIN, ...args], { env: this.host.env });
    assert.equal(code, 0, `postrider ${args.join(' ')}\n${stdout}${stderr}`);
    return stdout;
  }

  /** `state` is `idle`, `working` or `offline`. */
  untilState(state, name = this.name) {
    const has = async () =>
      (await this.boss.agents()).some((one) => one.name === name && one.state === state);
    return until(`${name} to be ${state}`, has, WAITING);
  }

  /** What the model does at the next nudge, after it has read its mail. */
  onNudge(steps = [], options = {}) {
    const { who } = this.agent;
    return this.model.script([['postrider/read_mail'], ...steps], { when: NUDGE, who, ...options });
  }

  send(body, to = this.name) {
    return this.boss.send({ to, body });
  }

  /** The window shows the turn that read `body`, so it did not run unseen. */
  async untilRead(script, body, agent = this.agent) {
    const [mail] = await script.untilDone(WAITING);
    assert.ok(mail.includes(body), `"${body}" is not in: ${mail}`);
    await agent.untilScreen(script.answer);
    await agent.untilIdle();
  }

  async assertQuiet() {
    const count = this.model.seen.length;
    await sleep(QUIET_MS);
    assert.deepEqual(
      this.model.seen.slice(count).map(({ text }) => text),
      [],
    );
  }

  async setsUp() {
    await this.postrider(['setup', this.client]);
    const again = JSON.parse(await this.postrider(['setup', this.client, '--json']));
    assert.deepEqual([again.agent, again.changes], [this.name, []]);
    assert.equal((await this.agent.exec(['git', 'status', '--porcelain'])).stdout, '');
    this.ok('setup can be repeated, and leaves git clean');
  }

  async joinsAtPlainStart() {
    await this.agent.start();
    await this.untilState('idle');
    this.ok('a plain start joins the team');
  }

  async isWokenAndReplies() {
    let question;
    const reply = () => ({ to: 'boss', body: 'It is Lima.', reply_to: question.id });
    const script = this.onNudge([['postrider/send', reply]], { answer: 'Answered, see [1].' });
    question = await this.send('What is the capital of Peru?');
    await this.untilRead(script, 'capital of Peru');
    for await (const message of this.boss.receive({ signal: AbortSignal.timeout(WAITING.timeoutMs) })) {
      assert.deepEqual(
        [message.from, message.body, message.replyTo],
        [this.name, 'It is Lima.', question.id],
      );
      await message.ack();
      break;
    }
    this.ok('it is woken before its first prompt, and replies');
  }

  async isLeftAloneWhenBusy() {
    const held = await this.agent.keepBusy();
    await this.untilState('working');
    const script = this.onNudge();
    await this.send('This came while you worked');
    await this.assertQuiet();
    // The end of the screen is where a typed or queued prompt would show.
    const screen = this.agent.screen();
    assert.doesNotMatch(screen.slice(screen.lastIndexOf(held.token)), NUDGE);
    held.release();
    await this.untilRead(script, 'while you worked');
    await this.untilState('idle');
    this.ok('it is not disturbed when busy, and is woken afterwards');
  }

  async finishesTask() {
    const { id } = await this.boss.tasks.create({ subject: 'Count the llamas' });
    const [claimed] = await this.agent.run([
      ['postrider/task_claim'],
      ['postrider/task_finish', { id, result: 'Twelve' }],
    ]);
    assert.match(claimed, /Count the llamas/);
    await untilTask(this.boss.tasks, id, { status: 'completed', owner: this.name, result: 'Twelve' });
    this.ok('it claims and finishes a task');
  }

  async getsNameAndMailBack() {
    await this.agent.exit();
    await this.untilState('offline');
    const script = this.onNudge();
    await this.send('This came while you were away');
    await this.assertQuiet();
    this.agent.launch();
    await this.untilRead(script, 'while you were away');
    await this.assertSessions([this.name]);
    this.ok('after a restart it has its name and its mail');
  }

  /** With the same user settings, and while the project's own session is away. */
  async staysOutElsewhere() {
    const { client, model, agent } = this;
    await agent.exit();
    await this.untilState('offline');
    await this.send('This is only for the first project');
    const other = new Agent(client, { model, home: agent.home, project: join(agent.home, 'project2') });
    await other.start();
    await other.run([]);
    const { tools, body } = model.seen.at(-1);
    assert.doesNotMatch(JSON.stringify(tools), /postrider/);
    assert.doesNotMatch(JSON.stringify(body), /first project/);
    await this.assertQuiet();
    await this.assertSessions([this.name]);
    await this.untilState('offline');
    await other.exit();
    const script = this.onNudge();
    agent.launch();
    await this.untilRead(script, 'only for the first project');
    this.ok('a session in another project stays out');
  }

  async assertSessions(names) {
    const sessions = (await this.boss.agents()).filter(({ session }) => session);
    assert.deepEqual(sessions.map(({ name }) => name).sort(), names);
  }

  /** It leaves the client running and idle. */
  async playBasics() {
    await this.setsUp();
    await this.joinsAtPlainStart();
    await this.isWokenAndReplies();
    await this.isLeftAloneWhenBusy();
    await this.finishesTask();
    await this.getsNameAndMailBack();
    await this.staysOutElsewhere();
  }

  /** For a client with its own way of waking. It leaves the input empty. */
  async keepsDraft() {
    await this.agent.type('half a thought');
    const script = this.onNudge();
    await this.send('This came while you typed');
    await this.untilRead(script, 'while you typed');
    assert.match(this.agent.driver.draft(this.agent.screen()), /half a thought/);
    assert.ok(!this.model.seen.some(({ text }) => text.includes('half a thought')));
    this.agent.press('C-u');
    this.ok('a draft is kept, and not sent');
  }
}
