// JSON that belongs to agents travels as text, because parsing it would round their 19-digit numbers.
import { createScanner, type JSONVisitor, printParseErrorCode, visit } from 'jsonc-parser';
import { PostriderError } from './errors.js';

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

function whereItBreaks(text: string): string {
  let fault: string | undefined;
  const onError: JSONVisitor['onError'] = (code, _offset, _length, line, column) => {
    const words = printParseErrorCode(code).replace(/\B[A-Z]/g, ' $&');
    fault ??= `${words.toLowerCase()} at line ${line + 1}, column ${column + 1}`;
  };
  try {
    visit(text, { onError }, { disallowComments: true });
  } catch {
    // Nesting deep enough to overflow the stack.
  }
  return fault ?? 'it is nested too deeply to say where';
}

/** `JSON.parse`, with an error that gives the place and quotes nothing from the text. */
export function parseJson(text: string, what: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    const fault = text.trim() === '' ? 'it is empty' : whereItBreaks(text);
    throw new PostriderError('invalid', `${what} is not valid JSON: ${fault}`);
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

/** The elements of a valid JSON array, each exactly as it was written. */
export function elementsOf(arrayText: string): string[] {
  const elements: string[] = [];
  let [start, depth] = [0, 0];
  for (const { 0: token, index } of arrayText.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{},]/g)) {
    if (depth === 1 && (token === ',' || token === ']')) elements.push(arrayText.slice(start, index).trim());
    if (depth === 0 || (depth === 1 && token === ',')) start = index + 1;
    depth += depthChange(token);
  }
  return elements.filter((element) => element !== '');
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
