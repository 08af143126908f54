import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { createLog } from '../../dist/config/log.js';
import { wakeSettingsSchema } from '../../dist/config/wake-settings.js';
import { Journal } from '../../dist/relay/journal/journal.js';
import { AgentWaker } from '../../dist/relay/wake/agent-waker.js';
import { PaneWriter } from '../../dist/tmux/pane-writer.js';
import { OwnPane } from '../../dist/tmux/own-pane.js';
import { scratchFolder, sharedWorld } from '../support/hooks.js';
import { BotBus } from '../support/bot-bus.js';
import { hasTmux, NO_TMUX, QUICK_WAKE, TmuxServer } from '../support/tmux.js';

const world = sharedWorld();
beforeEach(({ skip }) => skip(!hasTmux, NO_TMUX));

async function setUp(agents, { layout = 'bot-bus', wakes = [], ...wake } = {}) {
  const tmux = new TmuxServer();
  const host = await world.team().host('a');
  host.configure({ relay: { wake: { ...QUICK_WAKE, ...wake } } });
  await host.mount(agents, { layout, wakes: [{ agent: '*', target: 'bot-{agent}' }, ...wakes] });
  return { tmux, host, bus: new BotBus(host.root), start: () => host.startRelay({ env: tmux.env }) };
}

const promptOf = (id, content, bot = 'oper') =>
  `[BOT-BUS] Message from ann (id: ${id}):\n\n${content}\n\n[Reply via: send.sh ${bot} ann "your reply here" ${id}]`;

test('a bot gets any text, in name order and apart, until it is busy', async () => {
  const { tmux, host, bus, start } = await setUp(['oper'], { gap: '300ms' });
  const mounted = await host.run(['mount', host.root, '--wake', 'oper=bot-oper']);
  expect(mounted.stdout).toContain('Turn their own drain off');
  const pane = await tmux.agent('bot-oper', { statusAfterSubmit: 'Thinking (esc to interrupt)' });
  const bodies = ['-l C-c;', 'é'.repeat(50_000), '[1] working... [y/n]', 'a\x1b[201~\x03\rb'];
  const ids = bodies.map((body) => bus.send('ann', 'oper', body).id);
  const relay = await start();
  await relay.logged(/it is busy/);
  expect([pane.prompts().length, bus.list('oper').length]).toEqual([1, 3]);
  pane.script({});
  const shown = bodies.with(3, 'a\\u001b[201~\\u0003\\u000db');
  expect(await pane.receives(4)).toEqual(shown.map((body, index) => promptOf(ids[index], body)));
  expect(pane.prompts()[3].atMs - pane.prompts()[2].atMs).toBeGreaterThanOrEqual(300);
  await bus.holds('oper', 0);
});

test('only an idle agent is woken, and the wait of the others is reported', async () => {
  const reasons = {
    dialog: 'shows a dialog',
    copying: 'copy mode',
    typing: 'half-typed',
    shell: 'fallen back to a shell',
    sleeping: 'may leave the text to a shell',
    oper: "can't find session",
  };
  const { tmux, bus, start } = await setUp([...Object.keys(reasons), 'wrapped', 'never'], {
    wakes: [{ agent: 'never', target: '' }],
    poll: '200ms',
  });
  const [dialog, copying, typing, wrapped, oper8, never] = await Promise.all([
    tmux.agent('bot-dialog', { status: 'Delete it all? [y/N]' }),
    tmux.agent('bot-copying'),
    tmux.agent('bot-typing'),
    tmux.agent('bot-wrapped', { shell: '"$@"; exec sh' }),
    tmux.agent('bot-oper8'),
    tmux.agent('bot-never'),
  ]);
  tmux.run('copy-mode', '-t', copying.target);
  typing.keys('-l', 'half');
  // With a prompt like an agent's.
  tmux.session('bot-shell', 'env', 'PS1=> ', 'sh');
  tmux.session('bot-sleeping', 'sh').keys('sleep 60', 'Enter');
  await typing.shows('half');
  const trace = join(tmux.folder, 'executed');
  for (const bot of [...Object.keys(reasons), 'wrapped', 'never']) bus.send('ann', bot, `touch ${trace}`);
  const relay = await start();
  for (const [bot, reason] of Object.entries(reasons)) {
    await relay.logged(new RegExp(`${bot}.*${reason}.*oldestMailSeconds`));
    expect(bus.list(bot)).toHaveLength(1);
  }
  await wrapped.receives(1);

  dialog.script({});
  copying.keys('-X', 'cancel');
  typing.keys('C-u');
  for (const pane of [dialog, copying, typing])
    expect(await pane.receives(1)).toEqual([expect.stringMatching(/^\[BOT-BUS/)]);
  expect([oper8.prompts(), never.prompts(), existsSync(trace)]).toEqual([[], [], false]);
});

test('a message is deleted only once it is submitted, and is typed again only if it was cleared away', async () => {
  const { tmux, bus, start } = await setUp(['oper'], { confirmWithin: '150ms', repeat: '1s' });
  const pane = await tmux.agent('bot-oper', { swallowEnters: 1000 });
  const { id } = bus.send('ann', 'oper', 'hi');
  const relay = await start();
  await relay.logged(/typed, but not submitted/);
  // While the relay is stopped, so that this does not come just after one of its Enters.
  await relay.stop();
  pane.keys('C-u');
  await (await start()).logged(/typed, but not submitted/);
  expect(bus.list('oper')).toHaveLength(1);
  pane.script({});
  await bus.holds('oper', 0);
  expect(await pane.receives(1)).toEqual([promptOf(id, 'hi')]);
});

test('a relay that is killed after pasting, or after submitting, injects each message once', async () => {
  const { tmux, bus, start } = await setUp(['oper']);
  const pane = await tmux.agent('bot-oper');
  const expected = [];
  let relay = await start();
  for (const moment of ['killOnPaste', 'killOnSubmit']) {
    pane.script({ [moment]: relay.process.pid });
    expected.push(promptOf(bus.send('ann', 'oper', moment).id, moment));
    await relay.ended;
    expect(bus.list('oper')).toHaveLength(1);
    pane.script({});
    relay = await start();
    await bus.holds('oper', 0);
  }
  expect(await pane.receives(2)).toEqual(expected);
});

test('a pasted text is submitted after a crash that lost all writes since the last sync', async () => {
  const tmux = new TmuxServer();
  const pane = await tmux.agent('coder');
  let [tables, synced] = [{}, {}];
  const crash = new AbortController();
  const store = {
    table: (name) => ({
      get: (key) => tables[`${name} ${key}`],
      put: (key, value) => void (tables[`${name} ${key}`] = value),
      delete: (key) => void delete tables[`${name} ${key}`],
    }),
    sync: async () => {
      synced = structuredClone(tables);
      crash.abort();
    },
  };
  const type = (signal) =>
    new PaneWriter({ agent: 'coder', settings: wakeSettingsSchema.parse(QUICK_WAKE), store, signal }).type(
      { socket: tmux.socket, target: 'coder' },
      { key: 'k', text: 'one message', isMessage: true },
    );
  // A writer that is aborted at its first sync still pastes, and stops before its next sync.
  await expect(type(crash.signal)).rejects.toThrow('aborted');
  tables = synced;
  expect(await type(new AbortController().signal)).toEqual({ is: 'submitted', key: 'k' });
  expect(await pane.receives(1)).toEqual(['one message']);
});

test('an agent of another layout is woken again, ever more slowly, while its mail waits', async () => {
  const { tmux, host, start } = await setUp(['alice', '02.build'], { layout: 'plain', repeat: '200ms' });
  const relay = await start();
  host.mailbox('alice').drop({ to: '02.build', body: 'hi' });
  // A failed wake is not a failed delivery, and starts no server.
  await host.mailbox('02.build').receives(1);
  await relay.logged(/cannot be woken/);
  expect(existsSync(tmux.socket)).toBe(false);
  const pane = await tmux.agent('bot-02_build');
  expect(await pane.receives(3)).toEqual(Array(3).fill(expect.stringContaining('You have new mail in')));
  expect(pane.prompts()[2].atMs - pane.prompts()[1].atMs).toBeGreaterThanOrEqual(400);
});

test("a layout's own target is woken on its socket once the backlog is in, unless that is turned off", async () => {
  const tmux = new TmuxServer();
  const [coder, qa] = await Promise.all([tmux.agent('coder'), tmux.agent('QA')]);
  const journal = await Journal.open(scratchFolder());
  let looks = 0;
  const waking = {
    targetOf: (target) => ({ socket: tmux.socket, target }),
    promptFor: async () => ({ key: 'k', text: `after look ${looks}` }),
  };
  const context = {
    ...{ store: journal, log: createLog('silent'), settings: wakeSettingsSchema.parse(QUICK_WAKE) },
    members: () => ['coder', 'QA'].map((name) => ({ name, is: 'local' })),
    wakes: () => [{ agent: 'QA', target: '' }],
    isReceiving: () => ++looks < 3,
  };
  const wakers = ['QA', 'coder'].map((agent) => new AgentWaker(context, waking, agent));
  onTestFinished(() => Promise.all(wakers.map((waker) => waker.stop())).then(() => journal.close()));
  for (const waker of wakers) waker.hint();
  expect([await coder.receives(1), qa.prompts()]).toEqual([['after look 3'], []]);
});

test('a frozen agent gets its message once when it thaws', async () => {
  const { tmux, bus, start } = await setUp(['oper'], { confirmWithin: '150ms', repeat: '50ms' });
  const pane = await tmux.agent('bot-oper', { isFrozen: true });
  const { id } = bus.send('ann', 'oper', 'hi');
  await (await start()).logged(/seems frozen/);
  pane.script({});
  await bus.holds('oper', 0);
  expect(await pane.receives(1)).toEqual([promptOf(id, 'hi')]);
});

function ownPane(tmux, pane, wake) {
  const env = {
    TMUX: `${tmux.socket},1,0`,
    TMUX_PANE: tmux.run('display', '-p', '-t', pane.target, '#D').trim(),
  };
  const settings = wakeSettingsSchema.parse({ ...QUICK_WAKE, ...wake });
  return new OwnPane({ settings, env, signal: new AbortController().signal });
}

test('a session nudges its own pane only once the screen stands still, and learns why not', async () => {
  const tmux = new TmuxServer();
  const pane = await tmux.agent('own', { status: 'No known phrase', isTicking: true });
  // The first change ends the wait.
  const busy = await ownPane(tmux, pane, { stillFor: '1m' }).nudge('too early');
  expect(busy).toMatchObject({ reason: expect.stringContaining('keeps changing'), isWork: true });
  pane.script({ status: 'Done' });
  await pane.shows('Done');
  const own = ownPane(tmux, pane);
  expect(await own.nudge('mail')).toBeUndefined();
  expect(await pane.receives(1)).toEqual(['mail']);
  tmux.run('kill-server');
  expect((await own.nudge('mail')).reason).toContain('tmux:');
  expect((await new OwnPane({ env: {} }).nudge('mail')).reason).toBe('it does not run in tmux');
});

test('a program that has just turned to single keys, and shows no input yet, is left alone', async () => {
  const tmux = new TmuxServer();
  const pane = tmux.session(
    'own',
    process.execPath,
    '-e',
    'process.stdin.setRawMode(true).resume(); console.log("Hi")',
  );
  await pane.shows('Hi');
  expect((await ownPane(tmux, pane).nudge('mail')).reason).toContain('no prompt');
});
