import {
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { HostHome } from '../../src/config/host-home.js';
import { knownGateways, noteGateways } from '../../src/config/known-gateways.js';
import { isOwnRun, NO_RUNS, withRun } from '../../src/config/relay-runs.js';
import { syncPath } from '../../src/platform/fs/durable-files.js';
import { driveFlushOn, Journal } from '../../src/relay/journal/journal.js';
import { JournalOpener } from '../../src/relay/journal/journal-opener.js';
import { salvage } from '../../src/relay/journal/salvage.js';
import { scratchFolder } from '../support/hooks.js';
import { collect, numbered, until } from '../support/wait.js';

/** 50 records in a table, and 50 in a log of several blocks. */
async function filled() {
  const opener = new JournalOpener(new HostHome(scratchFolder()));
  for (const prefix of ['a', 'b']) {
    const journal = await opener.open();
    for (const key of numbered(50, prefix)) {
      journal.table('t').put(key, key.repeat(700));
      await journal.written();
    }
    await opener.close(journal);
  }
  const file = (pattern) =>
    join(
      opener.folder,
      readdirSync(opener.folder).findLast((name) => pattern.test(name)),
    );
  return { opener, file };
}

function flip(path, at): void {
  const bytes = readFileSync(path);
  bytes.writeUInt8(~bytes.at(at) & 255, at < 0 ? bytes.length + at : at);
  writeFileSync(path, bytes);
}
const halve = (path) => truncateSync(path, statSync(path).size >> 1);

test.each([
  ['no CURRENT', /CURRENT/, rmSync, 'CURRENT is missing', 100],
  ['an empty CURRENT', /CURRENT/, (path) => truncateSync(path), 'CURRENT is garbled', 100],
  ['no manifest', /MANIFEST/, rmSync, 'is missing', 100],
  ['a cut manifest', /MANIFEST/, halve, 'cut short', 100],
  ['no table', /ldb/, rmSync, '.ldb is missing', 50],
  ['a cut table', /ldb/, halve, 'bytes', 50],
  ['a garbled table', /ldb/, (path) => flip(path, -1), '.ldb is garbled', 50],
  ['no log', /\.log/, rmSync, '.log is missing', 50],
  ['a cut log', /\.log/, (path) => truncateSync(path, 100), 'latest records are missing', 50],
  ['a hole in its log', /\.log/, (path) => flip(path, 200), '.log is garbled', 99],
  ['no files', /CURRENT/, (path) => rmSync(dirname(path), { recursive: true }), 'it is missing', 0],
])('a journal with %s is refused, and what is left is salvaged', async (_, pattern, damage, text, left) => {
  const { opener, file } = await filled();
  damage(file(pattern));
  for (let tries = 0; tries < 2; tries++)
    await expect(opener.open()).rejects.toMatchObject({
      reason: 'journal_damaged',
      message: expect.stringContaining(text),
    });
  expect((await salvage(opener)).isWhole).toBe(left === 100);
  const journal = await opener.open();
  expect(await collect(journal.table('t').entries())).toHaveLength(left);
  await opener.close(journal);
});

test('what a crash leaves is no damage: a torn log, an unfinished table, or a half-made first journal', async () => {
  const { opener } = await filled();
  const journal = await opener.open();
  journal.table('t').put('torn', 'x'.repeat(100_000));
  await journal.written();
  const crashed = new JournalOpener(new HostHome(scratchFolder()));
  for (const ending of ['', '.json'])
    cpSync(opener.folder + ending, crashed.folder + ending, { recursive: true });
  await opener.close(journal);
  halve(
    join(
      crashed.folder,
      readdirSync(crashed.folder).find((name) => name.endsWith('.log')),
    ),
  );
  writeFileSync(join(crashed.folder, '000099.ldb'), 'half');
  const first = new JournalOpener(new HostHome(scratchFolder()));
  mkdirSync(first.folder);
  writeFileSync(join(first.folder, 'MANIFEST-000001'), '');
  for (const one of [crashed, first]) await one.close(await one.open());
});

test.each([
  ['unsynced writes ends the log', false],
  ['synced writes is damage', true],
])('after a power cut, a hole among %s', async (_, isSynced) => {
  const { opener } = await filled();
  const journal = await opener.open();
  for (const key of numbered(100, 'c')) {
    journal.table('c').put(key, 'x'.repeat(1000));
    await (key === 'c1' || isSynced ? journal.sync() : journal.written());
  }
  const crashed = new JournalOpener(new HostHome(scratchFolder()));
  for (const ending of ['', '.json'])
    cpSync(opener.folder + ending, crashed.folder + ending, { recursive: true });
  await opener.close(journal);
  const log = join(
    crashed.folder,
    readdirSync(crashed.folder).find((name) => name.endsWith('.log')),
  );
  writeFileSync(log, readFileSync(log).fill(0, 8192, 12_288));
  if (isSynced) return expect(crashed.open()).rejects.toThrow('.log is garbled');
  const opened = await crashed.open();
  expect((await collect(opened.table('c').entries())).map(([key]) => key)).toEqual(numbered(7, 'c'));
  await crashed.close(opened);
});

test("on macOS a sync, and only a sync, also waits for the drive's cache, and fails with it", async () => {
  expect([driveFlushOn('darwin'), driveFlushOn('linux')]).toEqual([syncPath, undefined]);
  const [folder, flushes] = [scratchFolder(), []];
  const opening = Journal.open(
    folder,
    (path) => new Promise((resolve, reject) => flushes.push({ path, resolve, reject })),
  );
  (await until('the first flush', () => flushes.shift())).resolve();
  const journal = await opening;
  journal.table('t').put('key', 'needs no sync');
  await journal.written();
  expect(flushes).toEqual([]);

  journal.table('t').put('key', 'must last');
  const synced = journal.sync();
  const { path, reject } = await until('a flush', () => flushes.shift());
  const log = readdirSync(folder).find((name) => name.endsWith('.log'));
  expect([path, readFileSync(join(folder, log), 'latin1')]).toEqual([
    folder,
    expect.stringContaining('must last'),
  ]);
  reject(new Error('EIO'));
  await expect(synced).rejects.toThrow('EIO');
  expect(journal.broken.aborted).toBe(true);
  await journal.close();
});

test('a home knows any run that a hub can have from it, however old, and none of a copy', () => {
  const history = [NO_RUNS];
  for (const id of numbered(50)) history.push(withRun(history.at(-1), undefined, { id, place: 'here' }));
  const [home, stale] = [history[50], history[10]];
  for (const { runs } of history) expect(isOwnRun(home, runs.at(-1))).toBe(true);
  const ofCopy = withRun(history[49], undefined, { id: 'other', place: 'here' }).runs.at(-1);
  expect([isOwnRun(home, ofCopy), isOwnRun(stale, home.runs.at(-1)), isOwnRun(NO_RUNS, ofCopy)]).toEqual([
    false,
    false,
    false,
  ]);
  const taker = withRun({ ...stale, takesOver: true }, home.runs.at(-1), { id: 'taker', place: 'there' });
  expect([isOwnRun(taker, history[30].runs.at(-1)), isOwnRun(home, taker.runs[0])]).toEqual([true, false]);
});

test('a damaged note of gateways is written again, and one from a newer release is not', () => {
  const [home, pin] = [scratchFolder(), { ca: ['ca'] }];
  vi.stubEnv('POSTRIDER_HOME', home);
  onTestFinished(() => void vi.unstubAllEnvs());
  noteGateways(pin, ['one:1']);
  const path = join(home, 'gateways', readdirSync(join(home, 'gateways'))[0]);
  writeFileSync(path, '\0\0');
  noteGateways(pin, ['two:2']);
  expect(knownGateways(pin)).toEqual(['two:2']);
  writeFileSync(path, '{"version":2}');
  noteGateways(pin, ['three:3']);
  expect(readFileSync(path, 'utf8')).toBe('{"version":2}');
});
