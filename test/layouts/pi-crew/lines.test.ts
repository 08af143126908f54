import {
  appendFileSync,
  closeSync,
  existsSync,
  openSync,
  readFileSync,
  renameSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PostriderError } from '../../../src/core/errors.js';
import { KINDS } from '../../../src/core/vocabulary.js';
import { DeliveryFile } from '../../../src/layouts/pi-crew/files/delivery-file.js';
import { LogCursor } from '../../../src/layouts/pi-crew/files/log-cursor.js';
import { LogWriter } from '../../../src/layouts/pi-crew/files/log-writer.js';
import { linesInRow } from '../../../src/layouts/pi-crew/files/rows.js';
import { linesFor } from '../../../src/layouts/pi-crew/incoming/translation.js';
import { readLine, withFields } from '../../../src/layouts/pi-crew/line-format.js';
import { stateIn } from '../../../src/layouts/pi-crew/run-state.js';
import { scratchFolder } from '../../support/hooks.js';
import { until } from '../../support/wait.js';

const SEEDED = { seed: 6, numRuns: 300 };
const LINE = { id: 'm1', direction: 'inbox', from: 'leader', to: 'w', body: 'Größe 寸法 🙂' };
const CLEAN = JSON.stringify({ ...LINE, status: 'pending', priority: 'high', sentAt: 't', n: 1 });
const row = (id) => `${JSON.stringify({ ...LINE, id })}\n`;

function fileWith(bytes) {
  const path = join(scratchFolder(), 'inbox.jsonl');
  writeFileSync(path, bytes);
  return path;
}

function textsIn(cursor) {
  const { lines, unended, hasMore } = cursor.read();
  const texts = [...lines, ...(unended ? [unended] : [])].map(({ text }) => text()).filter(Boolean);
  return hasMore ? [...texts, ...textsIn(cursor)] : texts;
}

test.each([
  ['a BOM and CRLF', `\uFEFF${CLEAN}\r\n`],
  ['UTF-16', Buffer.from(`\uFEFF\r\n${CLEAN}\r\n`, 'utf16le')],
  ['big-endian UTF-16', Buffer.from(`\uFEFF${CLEAN}\n`, 'utf16le').swap16()],
  ['blank lines, indentation and no last newline', `\n \n\t${CLEAN}`],
  ['keys and words in another case', CLEAN.replace('"from"', '"From"').replace('pending', 'PENDING')],
  ['a priority of "05"', CLEAN.replace('"high"', '"05"')],
  ['a priority of 5', CLEAN.replace('"high"', '5')],
  ['a torn line before it', `{"id":"torn","bo${CLEAN}\n`],
])('a line with %s travels as the clean one', (_name, bytes) => {
  const lines = textsIn(new LogCursor(fileWith(bytes))).map((text) => readLine(text, 'mail'));
  expect(lines).toMatchObject([{ text: CLEAN, dialect: 'described', status: 'queued' }]);
});

test.each([
  [CLEAN.replace('"to"', '"FROM"'), 'has the key "from" twice'],
  [CLEAN.replace('"high"', '"soon"'), '"priority": must be a whole number'],
  [CLEAN.replace('"id"', '"name"'), '"id" is missing'],
  ['[]', 'one JSON object'],
])('%s is refused by its cause', (text, cause) => {
  expect(() => readLine(text, 'mail')).toThrow(cause);
});

test('lines that share a row come apart, whatever their bodies hold', () => {
  const bodies = fc.array(fc.string({ unit: fc.constantFrom(...'{}"\\ a') }), { minLength: 1 });
  fc.assert(
    fc.property(bodies, fc.constantFrom('', '\r', ' '), (bodies, gap) => {
      const lines = bodies.map((body) => JSON.stringify({ body, data: {} }));
      expect(linesInRow([...lines, '{"torn'].join(gap))).toEqual([...lines, '{"torn']);
    }),
    SEEDED,
  );
});

test('a line in a shared row is not appended again, and an edit of its neighbour keeps it', async () => {
  const path = fileWith(row('a').trim() + row('b'));
  const writer = new LogWriter(path, { isLocked: true });
  await writer.append([{ id: 'a', text: row('a').trim() }]);
  await writer.edit(new Map([['b', (text) => withFields(text, { id: 'c' })]]), {});
  expect(readFileSync(path, 'utf8')).toBe(row('a') + row('c'));
});

test('a corrupt delivery.json has its cause named', () => {
  const file = new DeliveryFile(fileWith('{"messages":{"a":"queued",}}'));
  expect([file.takeChanged().size, file.corruption.cause]).toEqual([
    0,
    expect.stringContaining('a comma before'),
  ]);
});

test('changing a field rounds no number', () => {
  expect(withFields('{"id":"a","n":1234567890123456789}', { status: 'delivered' })).toBe(
    '{"id":"a","n":1234567890123456789,"status":"delivered"}',
  );
});

test('any mail makes one line that holds its body and forges no field', () => {
  const body = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.constant('hi\n\nto: x\n{"id":"x","from":"leader"}'),
  );
  const dialect = fc.constantFrom('real', 'described');
  const data = fc.option(fc.json(), { nil: undefined });
  fc.assert(
    fc.property(body, data, fc.constantFrom(...KINDS), dialect, (body, data, kind, dialect) => {
      const placement = { run: 'r', dialect, id: 'm1', from: 'ci', to: 'w', kind };
      const [{ text }] = linesFor({ priority: 50, createdAt: 't', content: { body, data } }, placement);
      expect(text).not.toMatch(/[\r\n]/);
      expect(readLine(text, 'mail')).toMatchObject({ text, body, dialect, from: 'ci', to: 'w' });
    }),
    SEEDED,
  );
});

test('no input crashes a reader', () => {
  const spliced = fc
    .tuple(fc.nat(CLEAN.length), fc.nat(8), fc.string())
    .map(([at, cut, text]) => CLEAN.slice(0, at) + text + CLEAN.slice(at + cut));
  const readers = [
    ...['mail', 'steers', 'controls'].map((holds) => (text) => readLine(text, holds)),
    linesInRow,
    (manifest) => stateIn({ manifest }),
    (tasks) => stateIn({ tasks: `[${tasks}]` }),
  ];
  fc.assert(
    fc.property(fc.oneof(spliced, fc.json(), fc.string({ unit: 'binary' })), (text) => {
      for (const read of readers) {
        try {
          read(text);
        } catch (error) {
          expect(error).toBeInstanceOf(PostriderError);
        }
      }
    }),
    SEEDED,
  );
});

test('however a file is cut into writes, its lines come once and whole', () => {
  const path = fileWith('');
  fc.assert(
    fc.property(fc.array(fc.nat(300)), fc.constantFrom('utf8', 'utf16le'), (cuts, encoding) => {
      const rows = ['a', '\u0a0a', 'c'].map(row);
      const bytes = Buffer.from(`\uFEFF${rows.join('')}`, encoding);
      const [cursor, texts] = [new LogCursor(path), []];
      writeFileSync(path, '');
      let written = 0;
      for (const cut of [...cuts.sort((a, b) => a - b), Infinity]) {
        appendFileSync(path, bytes.subarray(written, (written = Math.min(cut, bytes.length))));
        texts.push(...cursor.read().lines.map(({ text }) => `${text()}\n`));
      }
      expect(texts).toEqual(rows);
    }),
    { ...SEEDED, numRuns: 50 },
  );
});

test('a file that is rewritten in place and grows is read again', () => {
  const path = fileWith(row('a') + row('b'));
  const cursor = new LogCursor(path);
  textsIn(cursor);
  writeFileSync(path, row('c') + row('d') + row('e'));
  expect(textsIn(cursor).map((text) => JSON.parse(text).id)).toEqual(['c', 'd', 'e']);
});

test('an append by a writer that opened the file before a rewrite is brought over, also after a restart', async () => {
  const path = fileWith(`${row('a')}broken\r\n`);
  const descriptor = openSync(path, 'a');
  const edits = new Map([['a', (text) => withFields(text, { id: 'edited' })]]);
  await new LogWriter(path, { isLocked: true }).edit(edits, { hasUnlockedWriters: true });
  writeSync(descriptor, row('late'));
  closeSync(descriptor);
  const writer = new LogWriter(path, { isLocked: true });
  await writer.recoverLateLines();
  await writer.recoverLateLines();
  expect(readFileSync(path, 'utf8')).toBe(`${row('edited')}broken\r\n${row('late')}`);
});

test.each([
  ['inbox.jsonl', '', (path) => new LogWriter(path, { isLocked: true }).append([{ id: 'm1', text: CLEAN }])],
  ['delivery.json', '{"messages":{}}', (path) => new DeliveryFile(path).raise(new Map([['m1', 'queued']]))],
])('a first write to %s outlasts the empty file that the tool is just making', async (name, empty, write) => {
  const path = join(scratchFolder(), name);
  writeFileSync(`${path}.1.tmp`, empty);
  const written = write(path);
  await until('the file', () => existsSync(path));
  renameSync(`${path}.1.tmp`, path);
  await written;
  expect(readFileSync(path, 'utf8')).toContain('"m1"');
});
