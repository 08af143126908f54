// JSON that belongs to agents travels as text, because parsing it would round their 19-digit numbers.
import { createScanner, type JSONVisitor, printParseErrorCode, visit } from 'jsonc-parser';
import { PostriderError } from './errors.js';
import { lineAt, quoted } from './text.js';

/** The tokens of a JSON text as they were written, without the white space between them. */
function* tokensOf(text: string): Generator<string> {
  const scanner = createScanner(text, true);
  for (scanner.scan(); scanner.getTokenOffset() < text.length; scanner.scan()) {
    yield text.slice(scanner.getTokenOffset(), scanner.getPosition());
  }
}

function depthChange(token: string): number {
  return Number(token === '{' || token === '[') - Number(token === '}' || token === ']');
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
  let fault: string | undefined;
  const onError: JSONVisitor['onError'] = (code, offset, _length, line, column) => {
    const words = printParseErrorCode(code).replace(/\B[A-Z]/g, ' $&');
    fault ??= `${mistakeAt(text, offset) ?? words.toLowerCase()} at line ${line + firstLine}, column ${column + 1}`;
  };
  try {
    visit(text, { onError }, { disallowComments: true });
  } catch {
    // Nesting deep enough to overflow the stack.
  }
  return fault ?? 'it is nested too deeply to say where';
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
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Valid JSON text on one line, provided that it nests no deeper than `maxDepth`. */
export function compactJson(text: string, maxDepth: number): string {
  let compact = '';
  let depth = 0;
  for (const token of tokensOf(text)) {
    depth += depthChange(token);
    if (depth > maxDepth) {
      throw new PostriderError(
        'invalid',
        `The JSON is nested over ${maxDepth} levels deep (limits.jsonDepth)`,
      );
    }
    compact += token;
  }
  return compact;
}

/** The members of a valid JSON object, in order, each value as compact text. */
export function membersOf(objectText: string): [key: string, valueText: string][] {
  const members: [string, string][] = [];
  let key: string | undefined;
  let value = '';
  let depth = 0;
  for (const token of tokensOf(objectText)) {
    if (depth !== 1) {
      if (depth > 1) value += token;
    } else if (token === ',' || token === '}') {
      if (key !== undefined) members.push([key, value]);
      key = undefined;
      value = '';
    } else if (key === undefined) {
      key = JSON.parse(token) as string;
    } else if (token !== ':') {
      value += token;
    }
    depth += depthChange(token);
  }
  return members;
}

/** Where the elements of a valid JSON array are, or the members of an object, with the white space around them. */
export function spansOf(text: string): [start: number, end: number][] {
  const spans: [number, number][] = [];
  let [start, depth, isInString] = [0, 0, false];
  // A pattern for a whole string would overflow the stack on some millions of escapes.
  for (const { 0: token, index } of text.matchAll(/\\.|["[\]{},]/g)) {
    if (token === '"') isInString = !isInString;
    if (isInString || token === '"') continue;
    if (depth === 1 && ',]}'.includes(token)) spans.push([start, index]);
    if (depth === 0 || (depth === 1 && token === ',')) start = index + 1;
    depth += depthChange(token);
  }
  return spans.filter((span) => text.slice(...span).trim() !== '');
}

/** The elements of a valid JSON array, each exactly as it was written. */
export function elementsOf(arrayText: string): string[] {
  return spansOf(arrayText).map((span) => arrayText.slice(...span).trim());
}

/** Writes an object from members whose values are JSON text already. */
export function objectText(members: Iterable<readonly [key: string, valueText: string]>): string {
  return `{${Array.from(members, ([key, value]) => `${JSON.stringify(key)}:${value}`).join(',')}}`;
}

/** Like `JSON.stringify`, but it writes `data` from `dataJson`, so that no number is rounded. */
export function jsonWithData(value: object): string {
  if (Array.isArray(value)) return `[${(value as object[]).map(jsonWithData).join(',')}]`;
  const { dataJson, task, ...fields } = value as { dataJson?: string; task?: object };
  const exact: [string, string][] = [];
  if (task) exact.push(['task', jsonWithData(task)]);
  if (dataJson !== undefined) exact.push(['data', dataJson.replace(/[\r\n]/g, ' ')]);
  if (exact.length === 0) return JSON.stringify(fields);
  return `${JSON.stringify({ ...fields, data: undefined }).slice(0, -1)},${objectText(exact).slice(1)}`;
}

/** The members of a JSON text, if it is an object. */
export function fieldsIn(dataJson: string | undefined): Record<string, unknown> {
  try {
    const data: unknown = JSON.parse(dataJson ?? '{}');
    return typeof data === 'object' && data !== null ? (data as Record<string, unknown>) : {};
  } catch {
    return {};
  }
}
