import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CHECKOUT } from '../support/compose/files.js';

const UNITS = join(CHECKOUT, 'deploy/systemd');

test.for(readdirSync(UNITS))('systemd finds no fault with %s', (unit, { skip }) => {
  const { error, status, stderr } = spawnSync('systemd-analyze', ['verify', join(UNITS, unit)], {
    encoding: 'utf8',
  });
  skip(error !== undefined, 'systemd-analyze is not installed');
  // An unknown key or a bad value is only a warning, and the machine's own units may have some too.
  expect([status, stderr.split('\n').filter((line) => line.includes('postrider'))]).toEqual([0, []]);
});
