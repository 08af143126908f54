import { expect, test } from 'vitest';
import { exactTargets } from '../../src/platform/process/tmux.js';
import { wakeSettingsSchema } from '../../src/config/wake-settings.js';
import { readScreen, tailOf } from '../../src/tmux/screen.js';

/** `▮` is the terminal's cursor. Without one it is hidden. */
function verdictOn(screen, lastTyped = '') {
  const lines = screen.split('\n');
  const y = lines.findIndex((line) => line.includes('▮'));
  const cursor = { x: lines[y]?.indexOf('▮'), y, isShown: y >= 0 };
  const pane = { lines: lines.map((line) => line.replace('▮', '')), cursor };
  const { shows, isInputEmpty } = readScreen(pane, wakeSettingsSchema.parse({}), tailOf(lastTyped));
  return shows ?? (isInputEmpty ? 'idle' : 'typed');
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
  ['dialog', 'Proceed?\n❯ 1. Yes\n  2. No\n'],
  ['dialog', 'Overwrite? [Y/n]\n▮'],
  ['typed', '> half▮'],
  ['typed', '> ▮half'],
  ['typed', '> first line\n  ▮'],
  ['typed', '❯ \x1b[38;2;2;2;2mhalf\x1b[7m \x1b[0m\n'],
  ['typed', 'user@host:~$ ▮'],
])('%s: %j', (verdict, screen) => expect(verdictOn(screen)).toBe(verdict));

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
