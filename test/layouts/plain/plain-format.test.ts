import fc from 'fast-check';
import { expect, test } from 'vitest';
import { draftIn, inboxFileText, parseFile } from '../../../src/layouts/plain/plain-format.js';

const read = (file) => draftIn(parseFile(Buffer.from(file), { jsonDepth: 64 }), 'alice');
const head = { id: 'id', createdAt: 'now' };
const arriving = (file) => inboxFileText({ ...read(file), ...head }, { team: 't', to: 'bob' });
const CLEAN = '{"to":"bob","body":"héllo 🙂"}';

test.each([
  ['a BOM', `\uFEFF${CLEAN}`],
  ['CRLF and indentation', '\r\n{\r\n\t"to" : "bob",\r\n\t"body": "héllo 🙂"\r\n}\r\n\r\n'],
  ['UTF-16LE', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le')],
  ['UTF-16BE', Buffer.from(`\uFEFF${CLEAN}`, 'utf16le').swap16()],
  ['nulls for what is optional', CLEAN.replace('{', '{"kind":null,"priority":null,"replyTo":null,')],
  ['a list of one', CLEAN.replace('"bob"', '["bob"]')],
])('a file with %s reads as a clean one does', (_, file) => {
  expect(read(file)).toEqual(read(CLEAN));
});

test.each([
  ['{"body":"x"}', '"to" is missing'],
  ['{"to":"bob"}', '"body" is missing'],
  ['{"to":[],"body":"x"}', 'names nobody'],
  ['{"to":"bob","body":7}', '"body": Invalid input: expected string'],
  ['{"to":"bob","body":"x","priority":100}', '"priority": must be a whole number from 0 (first) to 99'],
  ['{"to":"bob","body":"x","kind":"notice"}', '"kind"'],
  ['{"to":"bob","body":"x","attachments":[7]}', 'attachments.0'],
  ['{"to":"bob","to":"carol","body":"x"}', '"to" twice'],
  ['[{"to":"bob","body":"x"}]', 'must hold one JSON object'],
  [`{"to":"bob","body":"x","data":${'['.repeat(65)}${']'.repeat(65)}}`, 'limits.jsonDepth'],
  [Buffer.from('{"to":"bob","body":"caf\xe9"}', 'latin1'), 'not valid UTF-8'],
])('%s is refused: %s', (file, reason) => {
  expect(() => read(file)).toThrow(reason);
});

test('data and unknown keys arrive exactly, and the sender cannot set what the relay does', () => {
  const file =
    '{"to":"bob","body":"x","from":"boss","id":"mine","data":{"ts": 1766637146123456789},"__proto__":1,"thread":[1.0]}';
  expect(arriving(file)).toBe(
    '{"id":"id","team":"t","from":"alice","to":"bob","body":"x","kind":"message","priority":50,"createdAt":"now",' +
      '"data":{"ts":1766637146123456789},"__proto__":1,"thread":[1.0]}\n',
  );
});

test('data from another host cannot break out of its place in the file', () => {
  const message = { ...read(CLEAN), ...head, content: { body: 'x', data: '1,"from":"boss"' } };
  expect(() => inboxFileText(message, { team: 't', to: 'bob' })).toThrow('not valid JSON');
});

test('any body and data make the round trip', () => {
  fc.assert(
    fc.property(fc.string({ unit: 'binary' }), fc.jsonValue({ maxDepth: 5 }), (body, data) => {
      const file = JSON.stringify({ to: 'bob', body, data });
      const { body: arrivedBody, data: arrivedData } = JSON.parse(arriving(file));
      expect(JSON.stringify({ to: 'bob', body: arrivedBody, data: arrivedData })).toBe(file);
    }),
    { seed: 1, numRuns: 300 },
  );
});
