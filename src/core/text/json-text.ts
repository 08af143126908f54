// JSON that belongs to agents travels as text, because parsing it would round their 19-digit numbers.
// The scans on a message's path are written by hand: jsonc-parser's scanner takes about 15 times as long.
import { createScanner, type JSONVisitor, printParseErrorCode, visit } from 'jsonc-parser';
import { attempt, PostriderError } from '../errors.js';
import { lineAt, quoted } from './text.js';

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const isBlank = (code: number): boolean => code <= 0x20;
const opens = (code: number): boolean => code === 0x5b || code === 0x7b;
const closes = (code: number): boolean => code === 0x5d || code === 0x7d;

/** The offset of the quote that ends the string which starts here, or the text's length if none does. */
function endOfString(text: string, start: number): number {
  const quote = text.indexOf('"', start + 1);
  if (quote >= 0 && text.charCodeAt(quote - 1) !== BACKSLASH) return quote;
  for (let at = start + 1; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) return at;
    if (code === BACKSLASH) at++;
  }
  return text.length;
}

/** The usual mistakes, which the parser's own words would not name. */
function mistakeAt(text: string, offset: number): string | undefined {
  const rest = text.slice(offset, offset + 3);
  if (rest === '```') return 'a code fence';
  if (/^(\/\/|\/\*|#)/.test(rest)) return 'a comment';
  if (/^['‘’“”]/.test(rest)) return 'a quotation mark other than "';
  if (/^[\]}]/.test(rest) && text.slice(0, offset).trimEnd().endsWith(','))
    return 'a comma before the closing bracket';
  return undefined;
}

function whereItBreaks(text: string, firstLine: number): string {
  if (text.trim() === '') return 'it is empty';
  if (text.slice(0, 2).includes('\0'))
    return 'it starts with a NUL, as UTF-16 without a byte order mark does';
  let mistake: string | undefined;
  const onError: JSONVisitor['onError'] = (code, offset, _length, line, column) => {
    const words = printParseErrorCode(code).replace(/\B[A-Z]/g, ' $&');
    mistake = `${mistakeAt(text, offset) ?? words.toLowerCase()} at line ${line + firstLine}, column ${column + 1}`;
    throw new SyntaxError(mistake);
  };
  try {
    visit(text, { onError }, { disallowComments: true });
  } catch {
    // The first mistake, or nesting deep enough to overflow the stack.
  }
  return mistake ?? 'it is nested too deeply to say where';
}

/** `JSON.parse`, with an error that gives the place and quotes nothing from the text. */
export function parseJson(text: string, what: string, firstLine = 1): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new PostriderError('invalid', `${what} is not valid JSON: ${whereItBreaks(text, firstLine)}`);
  }
}

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** For valid JSON, at any depth. `JSON.parse` would silently keep the last. */
export function assertNoKeyTwice(text: string, what: string): void {
  const scanner = createScanner(text, true);
  const open: Set<string>[] = [];
  let previous = '';
  for (scanner.scan(); scanner.getTokenOffset() < text.length; scanner.scan()) {
    const offset = scanner.getTokenOffset();
    if (text[offset] === '{') open.push(new Set());
    if (text[offset] === '}') open.pop();
    if (text[offset] === ':' && open.at(-1)?.has(previous)) {
      const again = `again at line ${lineAt(text, offset)}`;
      throw new PostriderError('invalid', `${what} has the key ${quoted(previous)} twice, ${again}`);
    }
    if (text[offset] === ':') open.at(-1)?.add(previous);
    previous = scanner.getTokenValue();
  }
}

export function isJson(text: string): boolean {
  return attempt((): unknown => JSON.parse(text)) !== undefined;
}

/**
 * For any text, so call it before `parseJson`, which takes long over very deep nesting.
 * `outerLevels` are those of a file around the values that the limit is for.
 */
export function assertDepth(text: string, maxDepth: number, outerLevels = 0): void {
  for (let at = 0, depth = -outerLevels; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = endOfString(text, at);
    else if (closes(code)) depth--;
    else if (opens(code) && ++depth > maxDepth)
      throw new PostriderError(
        'invalid',
        `The JSON is nested over ${maxDepth} levels deep (limits.jsonDepth)`,
        { reason: 'too_deep' },
      );
  }
}

function withoutBlanks(text: string): string {
  let at = 0;
  for (; at < text.length && !isBlank(text.charCodeAt(at)); at++)
    if (text.charCodeAt(at) === QUOTE) at = endOfString(text, at);
  if (at >= text.length) return text;
  // Joining millions of pieces would take many times as long as moving the characters up in place.
  const bytes = Buffer.allocUnsafeSlow(2 * text.length);
  bytes.write(text, 'utf16le');
  const codes = new Uint16Array(bytes.buffer);
  let length = at;
  while (at < text.length) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) for (const end = endOfString(text, at); at < end;) codes[length++] = codes[at++] ?? 0;
    if (!isBlank(code)) codes[length++] = code;
    at++;
  }
  return bytes.toString('utf16le', 0, 2 * length);
}

/** Valid JSON text on one line, provided that it nests no deeper than `maxDepth`. */
export function compactJson(text: string, maxDepth: number): string {
  assertDepth(text, maxDepth);
  return withoutBlanks(text);
}

/** The members of a valid JSON object, in order, each value as compact text. */
export function membersOf(objectText: string): [key: string, valueText: string][] {
  return spansOf(objectText).map(([start, end]) => {
    const keyEnd = endOfString(objectText, objectText.indexOf('"', start)) + 1;
    const value = objectText.slice(objectText.indexOf(':', keyEnd) + 1, end);
    return [JSON.parse(objectText.slice(start, keyEnd)) as string, withoutBlanks(value.trim())];
  });
}

/** Where the elements of a valid JSON array are, or the members of an object, with the white space around them. */
export function spansOf(text: string): [start: number, end: number][] {
  const spans: [number, number][] = [];
  for (let at = 0, start = 0, depth = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) {
      at = endOfString(text, at);
    } else if (opens(code)) {
      if (depth++ === 0) start = at + 1;
    } else if (code === COMMA ? depth === 1 : closes(code) && --depth === 0) {
      if (text.slice(start, at).trim() !== '') spans.push([start, at]);
      start = at + 1;
    }
  }
  return spans;
}

/** The elements of a valid JSON array, each exactly as it was written. */
export function elementsOf(arrayText: string): string[] {
  return spansOf(arrayText).map((span) => arrayText.slice(...span).trim());
}

/** JSON text in which no string holds half a character, neither as it is nor as an escape such as `\ud83d`. */
export function wellFormedJson(text: string): string {
  const escapes = /\\\\|\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|(\\ud[89a-f][\da-f]{2})/gi;
  const fixed = /\\ud[89a-f]/i.test(text)
    ? text.replace(escapes, (escape, half?: string) => (half ? '\uFFFD' : escape))
    : text;
  return fixed.toWellFormed();
}

/** Writes an object from members whose values are JSON text already. */
export function objectText(members: Iterable<readonly [key: string, valueText: string]>): string {
  return `{${Array.from(members, ([key, value]) => `${JSON.stringify(key)}:${value}`).join(',')}}`;
}

/** Like `JSON.stringify`, but it writes `data` from `dataJson`, so that no number is rounded. */
export function jsonWithData(value: object): string {
  return wellFormedJson(textWithData(value));
}

function textWithData(value: object): string {
  if (Array.isArray(value)) return `[${(value as object[]).map(textWithData).join(',')}]`;
  const { dataJson, task, ...fields } = value as { dataJson?: string; task?: object };
  const exact: [string, string][] = [];
  if (task) exact.push(['task', textWithData(task)]);
  if (dataJson !== undefined) exact.push(['data', dataJson.replace(/[\r\n]/g, ' ')]);
  if (exact.length === 0) return JSON.stringify(fields);
  return `${JSON.stringify({ ...fields, data: undefined }).slice(0, -1)},${objectText(exact).slice(1)}`;
}

/** The members of a JSON text, if it is an object. */
export function fieldsIn(dataJson: string | undefined): Record<string, unknown> {
  const data = attempt((): unknown => JSON.parse(dataJson ?? '{}'));
  return typeof data === 'object' && data !== null ? (data as Record<string, unknown>) : {};
}
