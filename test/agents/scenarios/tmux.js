// Each real client under a plain mount with --wake and default settings. Mail waits in every state that it is put in.
import assert from 'node:assert/strict';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { World } from '../../support/world.js';
import { Agent, CLIENTS } from '../agent.js';
import { ScriptedModel } from '../model/server.js';

const WAKE = /You have new mail/;
const TRICKY = [
  'Working (3s • esc to interrupt), as the guide says [1].',
  '[1] docs/retries.md',
  'Do you want to proceed? [y/n]',
  '❯ 1. Yes\n2. No (esc to cancel)',
  '> a quotation',
  '⠋ Working... (esc to interrupt)',
].join('\n\n');

/** A call that needs the user's approval. pi asks for none, so it gets a menu. */
const NEEDS_APPROVAL = {
  claude: () => ['Bash', { command: 'touch made' }],
  codex: () => [
    'exec_command',
    { cmd: 'touch made', sandbox_permissions: 'require_escalated', justification: '?' },
  ],
  gemini: () => ['run_shell_command', { command: 'touch made' }],
  opencode: ({ home }) => ['read', { filePath: join(home, 'notes.txt') }],
};
const DIALOG = /Do you want to proceed\?\n.*❯ 1\. Yes\n.*always|Yes, proceed|Allow once|Type to search/;

async function check(world, model, client) {
  const ok = (what) => console.log(`ok ${client}: ${what}`);
  const agent = new Agent(client, { model });
  const [host, socket] = [await world.team().host('a'), join(agent.home, 'socket')];
  // These say where the pane is, and make the relay tell at once why it waits. They change no judgement.
  host.configure({ relay: { wake: { socket, reportAfter: '10ms' } } });
  const [ann, mailbox] = await host.mount(['ann', client]);
  assert.equal((await host.run(['mount', host.root, '--wake', `${client}=%0`])).code, 0);
  await host.startRelay();
  const sdk = world.client({ token: host.token });
  const whyNot = async () =>
    (await sdk.teamStatus({ patienceMs: 0 })).problems.find(({ code }) => code === 'cannot_wake')?.text;
  const wakes = () => model.seen.filter(({ who, text }) => who === client && WAKE.test(text));

  function send() {
    ann.drop({ to: client, body: 'hi' });
    return mailbox.receives(1);
  }

  /** With mail waiting, the relay looks at the pane and gives this reason. */
  async function isLeftAlone(reason) {
    const copies = () => agent.screen().split(WAKE).length;
    const before = [copies(), wakes().length];
    await send();
    await agent.until(`the reason ${reason}`, async () => reason.test(await whyNot()));
    assert.ok(copies() <= before[0] && wakes().length === before[1], agent.screen());
  }

  /** Its model gets the wake once and with no draft, and gives the tricky answer. */
  async function isWokenAfter(act) {
    const end = `Wake ${wakes().length}.`;
    const woken = model.script([], { when: WAKE, who: client, answer: `${TRICKY} ${end}`, hold: true });
    await act();
    await agent.until('a wake', () => woken.isHeld);
    assert.equal(wakes().at(-1).text.split(WAKE).length, 2);
    assert.doesNotMatch(wakes().at(-1).text, /a draft/);
    for (const name of mailbox.list('inbox/new')) mailbox.consume(name);
    await agent.until('the problem to end', async () => !(await whyNot()));
    woken.release();
    // `untilIdle` goes by a phrase that the answer quotes.
    await agent.untilScreen(end);
  }

  await send();
  await isWokenAfter(async () => {
    agent.launch();
    symlinkSync(agent.terminal.socket, socket);
    await agent.until('it to have started', () => {
      const screen = agent.screen();
      assert.doesNotMatch(screen, WAKE);
      return agent.driver.ready.test(screen) && screen.includes(agent.driver.banner ?? '');
    });
  });
  ok('it is left alone while it starts, and then woken');

  await isWokenAfter(send);
  ok('it is woken after a tricky answer');

  const held = await agent.keepBusy({ answer: TRICKY });
  await isLeftAlone(/it is busy/);
  await isWokenAfter(() => held.release());
  ok('it is left alone while it works');

  const step = NEEDS_APPROVAL[client]?.(agent);
  await agent.prompt(step ? model.script([step]).token : '/settings');
  await agent.untilScreen(DIALOG);
  await isLeftAlone(step ? /dialog/ : /half-typed/);
  assert.match(agent.screen(), DIALOG);
  await isWokenAfter(() => agent.press('Escape'));
  ok('it is left alone at a dialog');

  await agent.type('a draft');
  agent.press('C-j');
  await isLeftAlone(/half-typed/);
  await isWokenAfter(() => agent.press('C-c'));
  ok('it is left alone with a draft of two lines');
  await agent.kill();
}

const [world, model] = await Promise.all([World.start(), ScriptedModel.start()]);
try {
  for (const client of CLIENTS) {
    await check(world, model, client);
    await world.tidy();
  }
} catch (error) {
  console.error(world.logs());
  throw error;
} finally {
  model.close();
  await world.close();
}
