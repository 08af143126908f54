import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatDuration, parseDuration } from '../../src/core/text/duration.js';
import { compactJson, membersOf, objectText, parseJson } from '../../src/core/text/json-text.js';
import { isName } from '../../src/core/team/names.js';
import { printable } from '../../src/core/text/text.js';
import { decodeCredential, encodeCredential } from '../../src/identity/credentials.js';

describe('JSON as text', () => {
  test('any indented object splits into members that make the same object', () => {
    const objects = fc.dictionary(fc.string({ unit: 'binary' }), fc.jsonValue({ stringUnit: 'binary' }));
    fc.assert(
      fc.property(objects, (value) => {
        const indented = JSON.stringify(value, null, 2).replaceAll('\n', '\r\n');
        expect(objectText(membersOf(indented))).toBe(JSON.stringify(value));
        expect(compactJson(indented, 1000)).toBe(JSON.stringify(value));
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  test('numbers stay as they were written', () => {
    expect(membersOf('{ "ts": 1766637146123456789, "x": [1.10, 1e400] }')).toEqual([
      ['ts', '1766637146123456789'],
      ['x', '[1.10,1e400]'],
    ]);
  });

  test('the depth limit is exact, and a million brackets overflow nothing', () => {
    const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);
    expect(compactJson(nested(64), 64)).toBe(nested(64));
    expect(() => compactJson(nested(65), 64)).toThrow('limits.jsonDepth');
    expect(() => parseJson('['.repeat(1e6), 'It')).toThrow('It is not valid JSON');
  });

  test('an error gives the place, and none of the text', () => {
    expect(() => parseJson('{"to": "bob"\n "secret": 1}', 'The file')).toThrow(
      /^The file is not valid JSON: comma expected at line 2, column 2$/,
    );
  });
});

test.each([
  ['0', 0],
  ['500ms', 500],
  ['1.5s', 1500],
  ['1h30m', 5_400_000],
  ['14d', 1_209_600_000],
])('the duration %s is %i ms', (text, ms) => {
  expect(parseDuration(text)).toBe(ms);
  expect(parseDuration(formatDuration(ms))).toBe(ms);
});

test.each(['', '30', '-1s', '5 s', 'soon', '1sec'])('"%s" is no duration', (text) => {
  expect(() => parseDuration(text)).toThrow('is not a duration');
});

test('a name is safe as a folder and as a subject token', () => {
  expect(['QA', 'life_tutor', '02.build', 'team-lead'].filter((name) => !isName(name))).toEqual([]);
  const unsafe = [
    '',
    '..',
    '../x',
    'a/b',
    'a..b',
    '.hidden',
    '-rf',
    'a b',
    '*',
    '>',
    'a~b',
    '@gateway',
    'a\n',
    'a\0',
  ];
  expect(unsafe.filter(isName)).toEqual([]);
});

test('terminal controls are spelled out, and other text is left alone', () => {
  expect(printable('\x1b[2J\x9b\r\x07é\t🙂\n')).toBe('\\u001b[2J\\u009b\\u000d\\u0007é\t🙂\n');
});

describe('a token', () => {
  const pass = { address: '127.0.0.1:4723', team: 'demo', secret: 'hush' };
  const token = encodeCredential('token', pass);

  test('survives the white space of a secrets file', () => {
    expect(decodeCredential('token', ` ${token}\r\n`)).toMatchObject(pass);
  });

  test('is refused by name when it is cut short, an invitation, or from a newer release', () => {
    expect(() => decodeCredential('token', token.slice(0, -5))).toThrow('cut short');
    expect(() => decodeCredential('token', encodeCredential('invitation', pass))).toThrow(
      'not a Postrider token',
    );
    const newer = `prt_${Buffer.from('{"version":2}').toString('base64url')}`;
    expect(() => decodeCredential('token', newer)).toThrow('format version 2');
  });
});
