// A row of a log is meant to be one line, but a writer that dies or leaves out its newline makes it hold several.
import { PostriderError } from '../../../core/errors.js';
import { isJson, isObject, parseJson } from '../../../core/text/json-text.js';

/** Just past the brace that closes the first one from `start` on. */
function endOfObject(row: string, start: number): number {
  for (let [at, depth, isInString] = [start, 0, false]; at < row.length; at++) {
    const character = row[at];
    if (character === '\\') at++;
    else if (character === '"') isInString = !isInString;
    else if (!isInString && character === '{') depth++;
    else if (!isInString && character === '}' && --depth === 0) return at + 1;
  }
  return row.length;
}

/** The whole lines with which a row starts, and then whatever is left. */
export function linesInRow(row: string): string[] {
  if (!/\}\s*\{/.test(row)) return [row];
  const lines: string[] = [];
  for (let start = 0; start < row.length;) {
    const end = endOfObject(row, start);
    const line = row.slice(start, end).trim();
    if (!isJson(line)) return [...lines, row.slice(start).trim()];
    lines.push(line);
    start = end;
  }
  return lines;
}

/** A line that was appended to a torn one shares its row. */
function withoutTornStart(row: string): string {
  const starts = [...row.slice(0, 2 ** 24).matchAll(/(?<![:,[])\{"(?:id|type)":/g)].slice(0, 5);
  return starts.map(({ index }) => row.slice(index)).find(isJson) ?? row;
}

export function objectIn(row: string): { text: string; value: object } {
  let text = row;
  let value: unknown;
  try {
    value = JSON.parse(row);
  } catch {
    text = withoutTornStart(row);
    value = parseJson(text, 'It');
  }
  if (isObject(value)) return { text, value };
  throw new PostriderError('invalid', 'It must be one JSON object');
}

/** Undefined for a row that is broken or has none. */
export function idIn(row: string): string | undefined {
  if (!row.includes('{')) return undefined;
  try {
    const id: unknown = Object.entries(objectIn(row).value).find(([key]) => /^id$/i.test(key))?.[1];
    return typeof id === 'string' ? id : undefined;
  } catch {
    return undefined;
  }
}
