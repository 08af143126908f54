import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { exactTargets } from '../../src/platform/process/tmux.js';
import { wakeSettingsSchema } from '../../src/config/wake-settings.js';
import { readScreen, tailOf } from '../../src/tmux/screen.js';
import { looksUnfinished } from '../../src/tmux/signs.js';
import { readCapture, verdictOf } from './captures.js';

const SCREENS = new URL('screens/', import.meta.url);

/** `▮` is the terminal's cursor. Without one it is hidden. */
function verdictOn(screen, lastTyped = '', settings = {}) {
  const lines = screen.split('\n');
  const y = lines.findIndex((line) => line.includes('▮'));
  const cursor = { x: lines[y]?.indexOf('▮'), y, isShown: y >= 0 };
  const pane = { lines: lines.map((line) => line.replace('▮', '')), cursor };
  return verdictOf(readScreen(pane, wakeSettingsSchema.parse(settings), tailOf(lastTyped)));
}

test.each([
  ['idle', 'done\n> ▮'],
  ['idle', `esc to interrupt\n${'old output\n'.repeat(6)}> ▮`],
  ['idle', 'As shown in [1], it holds.\n> ▮'],
  ['idle', '───\n❯\u00a0\x1b[7mT\x1b[0;2mry "fix it"\x1b[0m\n───\n  ? for shortcuts\n'],
  ['idle', '│ > \x1b[7m \x1b[0m      │\n'],
  ['busy', '✻ Thinking… (ESC to interrupt)\n\n───\n> ▮\n───'],
  ['busy', '> ▮\n───\n esc to interrupt'],
  ['dialog', '[1] Allow\n[2] Deny\n> ▮'],
  ['idle', 'So says the guide [1].\n[1] The Retry Guide\n> ▮'],
  ['idle', 'Sources:\n  [1] docs/retries.md\n> ▮'],
  ['dialog', 'Press [1] to go on\n[1] Continue\n> ▮'],
  ['dialog', 'Open which?\n[1] src/a.ts\n[q] None\n> ▮'],
  ['dialog', 'Proceed?\n❯ 1. Yes\n  2. No\n'],
  ['dialog', 'Overwrite? [Y/n]\n▮'],
  ['typed', '> half▮'],
  ['typed', '> ▮half'],
  ['typed', '> first line\n  ▮'],
  ['typed', '❯ \x1b[38;2;2;2;2mhalf\x1b[7m \x1b[0m\n'],
  ['typed', 'user@host:~$ ▮'],
  ['idle', '• Working (3s • esc to interrupt)\n─────\n› ▮\n─────'],
  ['idle', '● [1] Allow [2] Deny\n─────\n❯ ▮\n─────\n  Still working… · 9 tokens used'],
  ['idle', ' \x1b[36m⠋ Working...\x1b[0m\n─────\n▮\n─────'],
  ['idle', '│ Overwrite? [y/n] │\n✦ Done.\n╭─────╮\n│ * ▮ │\n╰─────╯'],
  ['idle', '┃\n┃  ▮             Todo\n┃\n┃  Plan · big    Working...\n╹▀▀▀▀▀▀▀▀▀▀▀▀▀'],
  ['busy', '✶ Pondering… (1m 12s · ↓ 2.3k tokens)\n  ⎿ Tip\n─────\n❯ ▮\n─────'],
  ['busy', '── ⠋ Working ──\n▮\n───────────────'],
  ['dialog', '● Done.\nOverwrite? [y/n]\n─────\n❯ ▮\n─────'],
  ['typed', '──────────\nfirst\n────\n▮\n──────────'],
  ['typed', '─────\n❯ first\n  > ▮\n─────'],
  ['typed', '  > a quotation\n  >\nPick one of these\n'],
])('%s: %j', (verdict, screen) => expect(verdictOn(screen)).toBe(verdict));

test.each(readdirSync(SCREENS))('the capture %s is what its name starts with', (name) => {
  const screen = readScreen(readCapture(new URL(name, SCREENS)), wakeSettingsSchema.parse({}));
  expect(verdictOf(screen)).toBe(name.split('-')[0]);
});

test('only the captures of agents that are starting look unfinished', () => {
  const textOf = (name) => readScreen(readCapture(new URL(name, SCREENS)), wakeSettingsSchema.parse({})).text;
  const idle = readdirSync(SCREENS).filter((name) => name.startsWith('idle'));
  expect(idle.filter((name) => looksUnfinished(textOf(name)))).toEqual([
    'idle-codex-starting.txt',
    'idle-gemini-starting.txt',
  ]);
});

test("the user's patterns replace the defaults, and count on every line near the input", () => {
  const boxed = (above) => `${above}\n─────\n❯ ▮\n─────`;
  expect(verdictOn(boxed('  Compacting'), '', { busy: ['compacting'] })).toBe('busy');
  expect(verdictOn(boxed('  Compacting'), '', { busy: ['compacting'], nearLines: 1 })).toBe('idle');
  expect(verdictOn(boxed('✶ Pondering…'), '', { busy: ['compacting'] })).toBe('idle');
  expect(verdictOn(boxed('● Sure?'), '', { dialog: ['sure'] })).toBe('dialog');
  expect(verdictOn('[y/n]\n> ▮', '', { dialog: [] })).toBe('idle');
  expect(verdictOn('agent> \nready', '', { prompt: '^agent> ?' })).toBe('idle');
});

test('a timer above the input changes the picture, and a clock below it does not', () => {
  const pictureOf = (...lines) =>
    readScreen({ lines, cursor: { x: 2, y: 1, isShown: true } }, wakeSettingsSchema.parse({})).picture;
  expect(pictureOf('1s', '> ', '9:59')).toBe(pictureOf('1s', '> ', '10:00'));
  expect(pictureOf('1s', '> ', '9:59')).not.toBe(pictureOf('2s', '> ', '9:59'));
});

test('the echo of a message blocks nothing, but what follows it does', () => {
  const message = '[1] is working... [y/n]\n[Reply via: send.sh a b]';
  expect(verdictOn(`${message}\n> ▮`, message)).toBe('idle');
  expect(verdictOn(`${message}\nWorking...\n> ▮`, message)).toBe('busy');
});

test('a target is never left for tmux to guess', () => {
  const targets = ['oper', 'a.b', 'oper:1.2', 'oper:main.0', '%7'];
  expect(targets.flatMap(exactTargets)).toEqual([
    '=oper:',
    '=a.b:',
    '=a_b:',
    '=oper:1.2',
    '=oper:=main.0',
    '%7',
  ]);
  for (const target of ['', '=', ':1', 'a:b;']) expect(() => exactTargets(target)).toThrow('not a tmux');
});
