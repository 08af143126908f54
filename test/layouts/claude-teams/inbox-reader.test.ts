import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { InboxReader } from '../../../src/layouts/claude-teams/files/inbox-reader.js';
import { readConfig } from '../../../src/layouts/claude-teams/files/team-config.js';
import { scratchFolder } from '../../support/hooks.js';
import { numbered } from '../../support/wait.js';

test('of a long inbox that has changed, only the entries from the change on are parsed again', () => {
  const reader = new InboxReader(join(scratchFolder(), 'bob.json'));
  const entries = numbered(500, 'é😀').map((text) => ({ from: 'a', text, read: true }));
  const readWith = (...more) => {
    writeFileSync(reader.path, JSON.stringify([...entries, ...more], null, 2));
    return reader.current();
  };
  const before = new Set(readWith({ text: 'one', read: false }).entries);
  writeFileSync(reader.path, '');
  expect(reader.current().error).toMatch(/empty/);
  const after = readWith({ text: 'one', read: true }, { text: 'two' });
  expect(after.entries.filter((entry) => !before.has(entry)).map(({ fields }) => fields.text)).toEqual([
    'one',
    'two',
  ]);
  expect(after.unread).toHaveLength(1);
  expect(reader.current()).toBe(after);
});

test('whatever an inbox held before, it reads as it would afresh', () => {
  const path = join(scratchFolder(), 'bob.json');
  const entry = fc.constantFrom(
    '{"text":"é"}',
    '{"text":"😀,]"}',
    ' {}',
    '1',
    '12',
    '1.5',
    '"a"',
    '[1]',
    '{',
    '',
  );
  const file = fc
    .tuple(
      fc.constantFrom('[', '[', '[\n', '\uFEFF['),
      fc.array(entry),
      fc.constantFrom(']', ']', ' ]\n', ']]', ''),
    )
    .map(([start, entries, end]) => `${start}${entries.join(',')}${end}`);
  const reader = new InboxReader(path);
  fc.assert(
    fc.property(file, fc.nat(40), fc.constantFrom(']', '2]', ',{}]', ',]'), (text, length, end) => {
      for (const next of [text, text.slice(0, length).toWellFormed() + end]) {
        writeFileSync(path, next);
        expect(reader.read()).toEqual(new InboxReader(path).read());
      }
    }),
    { numRuns: 100 },
  );
});

test('a roster that the client is overwriting in place is read once it is whole', async () => {
  const path = join(scratchFolder(), 'config.json');
  const whole = '{"members":[{"name":"bob"}]}';
  const writer = spawn('sh', [
    '-c',
    'echo; while read go; do printf %s "$1" > "$0"; echo; done',
    path,
    whole,
  ]);
  const results = [];
  // A busy machine can keep the writer from running in time. One success shows that the reader waited.
  for (
    await once(writer.stdout, 'data');
    !results.at(-1) && results.length < 50;
    await once(writer.stdout, 'data')
  ) {
    writeFileSync(path, `${whole}"left over"}]}`);
    writer.stdin.write('\n');
    results.push(readConfig(path));
  }
  writer.stdin.end();
  expect(results.at(-1).text).toBe(whole);
});
