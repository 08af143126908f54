import { spawnSync } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { plistText, unitText } from '../../dist/service/managers.js';
import { scratchFolder } from '../support/hooks.js';

const UNITS = resolve('deploy/systemd');

const ODD_HOME = '/home/a b/100% "$HOME" <&>';

function unitOfUp() {
  const path = join(scratchFolder(), 'postrider.service');
  writeFileSync(path, unitText(ODD_HOME));
  return path;
}

test.for([...readdirSync(UNITS), 'the unit of up'])('systemd finds no fault with %s', (unit, { skip }) => {
  const path = unit.endsWith('.service') ? join(UNITS, unit) : unitOfUp();
  const { error, status, stderr } = spawnSync('systemd-analyze', ['verify', path], {
    encoding: 'utf8',
  });
  skip(error !== undefined, 'systemd-analyze is not installed');
  // An unknown key or a bad value is only a warning, and the machine's own units may have some too.
  expect([status, stderr.split('\n').filter((line) => line.includes('postrider'))]).toEqual([0, []]);
});

test("the launch agent of up is a property list that keeps a home's name whole", ({ skip }) => {
  const program = 'import json, plistlib, sys; print(json.dumps(plistlib.loads(sys.stdin.buffer.read())))';
  const { error, stdout } = spawnSync('python3', ['-c', program], { input: plistText(ODD_HOME) });
  skip(error !== undefined, 'python3 is not installed');
  const { KeepAlive, ProgramArguments } = JSON.parse(stdout);
  expect([KeepAlive, ProgramArguments[1], ProgramArguments.at(-1)]).toEqual([
    true,
    `POSTRIDER_HOME=${ODD_HOME}`,
    'supervise',
  ]);
});
