import { expect, test } from 'vitest';
import { isConflictCopy, isLeftover } from '../../src/layouts/kit/leftovers.js';

test.each([
  'm.sync-conflict-20260101-100000-ABCDEFG',
  "m (Ann's conflicted copy 2026-01-01)",
  'm (conflicted copy)',
  'm (conflicted copy 2026-01-01 100000)',
  'm (Case Conflict 1)',
  'm (case clash from 2026-01-01 100000)',
  'm (In Konflikt stehende Kopie von Ann 2026-01-01)',
  'm_conflict-20260101-100000',
  'm (SFConflict ann@example.com 2026-01-01-10-00-00)',
  'm.Conflict',
  'm.Conflict2',
  'm.conflict1',
  'm (conflicted)',
  'm [conflicted 2]',
  'm [Conflict]',
  'm_Andy-PC_Jan-03-0901-2013_CaseConflict_1',
  'm-thinkpad-safeBackup-0001',
])('%s is a conflict copy, with an ending or without', (stem) => {
  expect([stem, `${stem}.json`, `${stem}.msg`].map(isConflictCopy)).toEqual([true, true, true]);
});

test.each([
  'conflict',
  'merge_conflict',
  'merge_conflict-2',
  'merge.conflict',
  'resolve-conflict-20260101-100000',
  'Conflict report (draft)',
  'm 2',
  'm (1)',
  'm copy',
  'm-laptop',
  'load-DESKTOP-4F7K2QX',
])('the name %s.json alone makes no leftover', (stem) => {
  expect(isLeftover(`${stem}.json`)).toBe(false);
});
