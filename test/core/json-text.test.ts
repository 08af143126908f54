import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  assertDepth,
  elementsOf,
  jsonWithData,
  membersOf,
  wellFormedJson,
} from '../../src/core/text/json-text.js';
import { quoted } from '../../src/core/text/text.js';
import { wellFormed } from '../../src/core/text/well-formed.js';

const awkward = fc.string({
  unit: fc.constantFrom('\\', '"', ' ', '[', '}', ',', ':', 'ud83d', '\ud83d', '\ude00', 'é'),
});
const RUNS = { seed: 1, numRuns: 300 };

test('quotes, backslashes and brackets inside strings split nothing', () => {
  const check = (key, strings) => {
    const text = JSON.stringify({ [key]: strings }, null, '\t');
    expect(membersOf(text)).toEqual([[key, JSON.stringify(strings)]]);
    expect(elementsOf(JSON.stringify(strings, null, 1))).toEqual(strings.map((one) => JSON.stringify(one)));
    assertDepth(text, 1, 1);
  };
  fc.assert(fc.property(awkward, fc.array(awkward), check), RUNS);
});

test('nesting is refused at the limit, also in a text that is cut short', () => {
  expect(() => assertDepth(`{"data":${'['.repeat(64)}`, 64, 1)).not.toThrow();
  expect(() => assertDepth(`{"data":${'['.repeat(65)}`, 64, 1)).toThrow('limits.jsonDepth');
});

test('only half characters are replaced in JSON text', () => {
  const check = (text) => {
    expect(JSON.parse(wellFormedJson(JSON.stringify(text)))).toBe(text.toWellFormed());
  };
  fc.assert(fc.property(awkward, check), RUNS);
  expect(wellFormedJson(String.raw`["\uD83D\uDE00","\uD83D",12345678901234567890]`)).toBe(
    '["\\uD83D\\uDE00","\uFFFD",12345678901234567890]',
  );
});

test('a value is copied only if it must be mended', () => {
  const sound = { list: [{ body: '😀' }], bytes: Buffer.from('x'), none: null };
  expect(wellFormed(sound)).toBe(sound);
  const cut = Object.freeze({ list: ['\ud83d'], dataJson: String.raw`"\ud83d"`, body: String.raw`\ud83d` });
  expect(wellFormed(cut)).toEqual({ list: ['\uFFFD'], dataJson: '"\uFFFD"', body: cut.body });
});

test('output and quotations hold no half character', () => {
  expect(jsonWithData({ body: '\ud83d', dataJson: String.raw`"\ude00"` })).toBe(
    '{"body":"\uFFFD","data":"\uFFFD"}',
  );
  expect(quoted(`${'x'.repeat(79)}😀`)).toBe(`"${'x'.repeat(79)}\uFFFD..."`);
});
