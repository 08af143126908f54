import { expect, test } from 'vitest';
import { modeWithin } from '../../dist/agents/claude/teammates/remote-teammate.js';

test.each([
  ['bypassPermissions', undefined, undefined],
  ['plan', undefined, 'plan'],
  ['bypassPermissions', 'acceptEdits', 'acceptEdits'],
  ['acceptEdits', 'bypassPermissions', 'acceptEdits'],
  ['', 'bypassPermissions', 'default'],
  ['unheardOf', 'plan', 'plan'],
])('a teammate that asks for "%s" under %s gets %s', (asked, highest, mode) => {
  expect(modeWithin(asked, highest)).toBe(mode);
});
