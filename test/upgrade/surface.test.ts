// Nothing that a release offered has gone. Each list is read from the two builds, and none is stored.
import { spawnSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { emptyWorld, scratchFolder } from '../support/hooks.js';
import { buildIn, current, released } from './builds.js';
import { RELEASES } from './releases.js';
import { commandsOf } from './surface/commands.js';
import { exportsOf } from './surface/exports.js';
import { Tour } from './surface/outputs.js';

const builds = await Promise.all(RELEASES.map(async (commit) => [commit, await released(commit)]));

function gone(before, after) {
  const kept = new Set(after);
  return [...new Set(before)].filter((name) => !kept.has(name));
}

function protoBreaks(before, after) {
  const buf = join(current.folder, 'node_modules/.bin/buf');
  const { status, stdout, stderr } = spawnSync(buf, ['breaking', after.folder, '--against', before.folder], {
    encoding: 'utf8',
  });
  return status === 0 ? '' : `Exit code ${status}: ${stdout}${stderr}`;
}

/** A copy of a build, with a text replaced in the files of one folder. */
function changed(build, folder, text, replacement) {
  const copy = scratchFolder();
  for (const part of ['package.json', 'buf.yaml', 'proto', 'dist'])
    cpSync(join(build.folder, part), join(copy, part), { recursive: true });
  symlinkSync(join(build.folder, 'node_modules'), join(copy, 'node_modules'));
  for (const path of readdirSync(join(copy, folder)).map((name) => join(copy, folder, name)))
    writeFileSync(path, readFileSync(path, 'utf8').replaceAll(text, replacement));
  return buildIn(copy);
}

describe.each(builds)('since release %s', { timeout: 300_000 }, (_, release) => {
  test('the proto has not broken', () => {
    expect(protoBreaks(release, current)).toBe('');
  });

  test('no export has gone, nor any member of one', async () => {
    expect(gone(await exportsOf(release), await exportsOf(current))).toEqual([]);
  });

  test('no command, flag or JSON key has gone', async () => {
    const [commands, commandsNow] = await Promise.all([release, current].map((build) => commandsOf(build)));
    expect(gone(commands, commandsNow)).toEqual([]);

    const tour = await new Tour(release, emptyWorld()).everything();
    const tourNow = await new Tour(current, emptyWorld()).everything();
    expect(gone(tour.found, tourNow.found)).toEqual([]);
    const withOutput = commands.flatMap((line) => /^postrider (.+) --json$/.exec(line)?.[1] ?? []);
    expect(gone(withOutput, tour.used), 'commands that the tour leaves out').toEqual([
      'demo',
      'queue',
      'task',
      'team',
    ]);
  });
});

// On changed copies of the first release, whose text stays as it is.
describe('the checks notice', () => {
  const [[, release]] = builds;

  test('a renamed field of the proto', () => {
    const build = changed(release, 'proto/postrider/v1', 'string idempotency_key', 'string key');
    expect(protoBreaks(release, build)).toMatch(/changed name from "idempotency_key" to "key"/);
  });

  test.each([
    ['value', 'PostriderError } from', '} from', 'value PostriderError'],
    [
      'type',
      ' ShutdownResult, TeamStatusOptions, TransferOptions',
      ' TeamStatusOptions, TransferOptions',
      'type ShutdownResult',
    ],
    ['field of a type', 'duplicate: boolean', '', 'type SendResult.duplicate'],
    ['method', 'claimBatch(', 'claimMany(', 'type Postrider.tasks.claimBatch'],
  ])('an export that has gone: a %s', async (_, text, replacement, name) => {
    const build = changed(release, 'dist/client', text, replacement);
    expect(gone(await exportsOf(release), await exportsOf(build))).toContain(name);
  });

  test.each([
    ['command', 'queue', '.command("remove")', '.command("drop")', 'postrider queue remove'],
    ['flag', 'send', '--reply-to <id>', '--answers <id>', 'postrider send --reply-to <value>'],
    ['choice', 'send', '"taken","done"', '"taken"', 'postrider send --wait "done"'],
  ])('a %s that has gone', async (_, command, text, replacement, name) => {
    const build = changed(release, 'dist/cli', text, replacement);
    expect(gone(await commandsOf(release, [command]), await commandsOf(build, [command]))).toContain(name);
  });

  test('a JSON key that has gone', async () => {
    const build = changed(release, 'dist/cli', '{event:"prepared",config}', '{event:"prepared",file:config}');
    const [before, after] = [release, build].map((one) => new Tour(one, emptyWorld()));
    await Promise.all([before.prepare(), after.prepare()]);
    expect(gone(before.found, after.found)).toEqual(['hub .config: string']);
  });
});
