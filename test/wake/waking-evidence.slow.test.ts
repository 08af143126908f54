import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { BotBus } from '../support/bot-bus.js';
import { sharedWorld } from '../support/hooks.js';
import { AGENT, hasTmux, NO_TMUX, QUICK_WAKE, TmuxServer } from '../support/tmux.js';
import { until } from '../support/wait.js';

const world = sharedWorld();
beforeEach(({ skip }) => skip(!hasTmux, NO_TMUX));

/** A bus whose bots each have one message waiting. */
async function setUp(bots, wake) {
  const [tmux, host] = [new TmuxServer(), await world.team().host('a')];
  host.configure({ relay: { wake: { ...QUICK_WAKE, poll: '200ms', repeat: '200ms', ...wake } } });
  await host.mount(bots, { layout: 'bot-bus', wakes: [{ agent: '*', target: 'bot-{agent}' }] });
  const [bus, client] = [new BotBus(host.root), world.client({ token: host.token })];
  for (const bot of bots) bus.send('ann', bot, 'precious');
  const problems = async () => (await client.teamStatus({ patienceMs: 0 })).problems;
  async function cannotWake(bot, cause) {
    const fits = ({ code, subject, text }) => code === 'cannot_wake' && subject === bot && cause.test(text);
    return until(`${bot} to show ${cause}`, async () => (await problems()).find(fits), { everyMs: 200 });
  }
  return { tmux, host, bus, problems, cannotWake, start: () => host.startRelay({ env: tmux.env }) };
}

const untilFile = (path) => `until [ -e ${path} ]; do sleep 0.1; done`;
const copiesOn = (pane) => pane.screen().split('precious').length - 1;

test('nothing is typed into a terminal that echoes, and status says so until an agent is there', async () => {
  const { tmux, host, bus, cannotWake, start } = await setUp(['asleep', 'echoing', 'starting', 'missing']);
  const asleep = tmux.session('bot-asleep', 'exec sleep 600');
  const echoing = tmux.session('bot-echoing', 'stty -icanon; exec sleep 600');
  const go = join(tmux.folder, 'go');
  const slowStart = `import { existsSync } from 'node:fs';
    while (!existsSync('${go}')) await new Promise((resolve) => setTimeout(resolve, 50));`;
  const starting = tmux.pane('bot-starting');
  starting.script({});
  const preload = `data:text/javascript,${encodeURIComponent(slowStart)}`;
  tmux.session('bot-starting', process.execPath, '--import', preload, AGENT, starting.folder);
  await start();

  for (const [bot, pane] of Object.entries({ asleep, echoing, starting })) {
    expect((await cannotWake(bot, /does not read single keys/)).fix).toContain('relay.wake.programs');
    expect([bus.list(bot).length, copiesOn(pane)]).toEqual([1, 0]);
  }
  expect((await cannotWake('missing', /can't find session/)).fix).toContain('--wake');

  writeFileSync(go, '');
  const missing = await tmux.agent('bot-missing');
  for (const pane of [starting, missing])
    expect(await pane.receives(1)).toEqual([expect.stringContaining('precious')]);
  for (const bot of ['asleep', 'echoing']) bus.drain(bot);
  await host.untilTeamIsHealthy();
});

test('a listed program that reads lines is typed to once, and the file goes when it prints its prompt', async () => {
  const { tmux, bus, cannotWake, start } = await setUp(['slow'], { programs: ['sh', 'bash'] });
  const [go, heard] = ['go', 'heard'].map((name) => join(tmux.folder, name));
  const script = `${untilFile(`${go}.banner`)}; echo Loading; ${untilFile(go)}
    while read -r line; do echo "$line" >> ${heard}; printf '\\n> '; done`;
  const pane = tmux.session('bot-slow', 'sh', '-c', script);
  const relay = await start();
  await cannotWake('slow', /no sign of having read it/);
  await relay.stop();
  writeFileSync(`${go}.banner`, '');
  await pane.shows('Loading');
  await (await start()).logged(/no sign of having read it/);
  expect([bus.list('slow').length, copiesOn(pane)]).toEqual([1, 1]);

  writeFileSync(go, '');
  await bus.holds('slow', 0);
  const text = () => (existsSync(heard) ? readFileSync(heard, 'utf8') : '');
  await until('the last line', () => text().includes('[Reply via'));
  expect(text().match(/precious/g)).toHaveLength(1);
});

test('a listed program that answers each line as it comes gets the last one too, and none twice', async () => {
  const { tmux, bus, start } = await setUp(['quick'], { programs: ['sh', 'bash'] });
  const heard = join(tmux.folder, 'heard');
  const script = `while printf '\\n> '; read -r line; do echo "$line" >> ${heard}; done`;
  await tmux.session('bot-quick', 'sh', '-c', script).shows('>');
  await start();
  await bus.holds('quick', 0);
  expect(readFileSync(heard, 'utf8').match(/precious|Reply via/g)).toEqual(['precious', 'Reply via']);
});

test('what a starting program draws does not pass for the message', async () => {
  const { tmux, bus, cannotWake, start } = await setUp(['splash']);
  const splash = `process.stdin.setRawMode(true).on('data', (keys) =>
    process.stdout.write('\\x1b[H\\x1b[2J' + (String(keys) === '\\r' ? '> ' : 'Loading plugins')));
    process.stdout.write('> ')`;
  tmux.session('bot-splash', process.execPath, '-e', splash);
  await start();
  await cannotWake('splash', /did not appear|half-typed/);
  expect(bus.list('splash')).toHaveLength(1);
});

test('an agent that dies at the Enter, and that its script starts again, gets the message afresh', async () => {
  const { tmux, bus, start } = await setUp(['oper']);
  const shell = `"$@"; echo {} > "$3/script.json"; "$@"; exit`;
  const pane = await tmux.agent('bot-oper', { shell, diesOnEnter: true });
  await start();
  await bus.holds('oper', 0);
  expect(pane.prompts()).toEqual([expect.objectContaining({ text: expect.stringContaining('precious') })]);
});

test('an agent at work is no problem', async () => {
  const { tmux, problems, start } = await setUp(['oper'], { reportAfter: '2s' });
  await tmux.agent('bot-oper', { status: 'Thinking (esc to interrupt)' });
  await (await start()).logged(/it is busy/);
  expect((await problems()).filter(({ code }) => code === 'cannot_wake')).toEqual([]);
});

test('a session with a dot in its name is found, however this tmux spells it', async () => {
  const { tmux, bus, start } = await setUp(['my.proj', 'v1.2']);
  const panes = [await tmux.agent('bot-my.proj'), await tmux.agent('bot-v1_2')];
  await start();
  for (const pane of panes) expect(await pane.receives(1)).toHaveLength(1);
  await bus.holds('my.proj', 0);
});
