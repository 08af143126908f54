// A handoff file: `key: value` lines, a blank line, and the body. It is not YAML.
import { PostriderError } from '../../../core/errors.js';
import { compareText } from '../../../core/text/text.js';
import { namesListedIn } from '../../../core/mail/written-fields.js';
import { isLeftover } from '../../kit/leftovers.js';
import { headersIn, ORDER } from './headers.js';

export const LAYOUT_NAME = 'swarmforge';
export const ENDING = '.handoff';

export interface Handoff {
  headers: Map<string, string>;
  body: string;
}

export const isHandoffName = (name: string): boolean =>
  name.endsWith(ENDING) &&
  /^[^./\\\p{Cc}\uFFFD][^/\\\p{Cc}\uFFFD]*$/u.test(name) &&
  !isLeftover(name) &&
  Buffer.byteLength(name) <= 255;

/** The helpers look for the ending in small letters. */
export const withUsualEnding = (name: string): string => name.replace(/\.handoff$/i, ENDING);

/** Two CRs before an LF come of converting a file twice. */
const LINE_END = /\r{0,2}\n|\r/g;

function parse(text: string): Handoff & { errors: string[] } {
  const lines: string[] = [];
  let [start, firstLine] = [0, 1];
  let bodyStart: number | undefined;
  for (const { 0: end, index } of text.matchAll(LINE_END)) {
    const line = text.slice(start, index);
    start = index + end.length;
    if (line.trim() !== '') lines.push(line);
    else if (lines.length === 0) firstLine++;
    else {
      bodyStart = start;
      break;
    }
  }
  if (bodyStart === undefined) return { ...headersIn([...lines, text.slice(start)], firstLine), body: '' };
  // The body's line ends and indents are its own, unless the headers show that they are the whole file's.
  let body = text.slice(bodyStart);
  if (text.slice(0, bodyStart).includes('\r')) body = body.replace(LINE_END, '\n');
  const [indent = ''] = /^[ \t]*/.exec(lines[0] ?? '') ?? [];
  if (indent !== '' && lines.every((line) => line.startsWith(indent))) {
    body = body
      .split('\n')
      .map((line) => (line.startsWith(indent) ? line.slice(indent.length) : line))
      .join('\n');
  }
  return { ...headersIn(lines, firstLine), body };
}

/** Makes what it can of any text. Only the lines before the first blank one are headers. */
export function parseHandoff(text: string): Handoff {
  const { headers, body } = parse(text);
  return { headers, body };
}

/** For a handoff that is to travel. Throws if it could be read in two ways, or some of it would be lost. */
export function readHandoff(text: string): Handoff {
  const { headers, body, errors } = parse(text);
  if (errors.length > 0) throw new PostriderError('invalid', errors.slice(0, 3).join('. '));
  return { headers, body };
}

export function handoffText({ headers, body }: Handoff): string {
  const rank = (key: string): number => (ORDER.includes(key) ? ORDER.indexOf(key) : ORDER.length);
  const lines = [...headers]
    .sort(([a], [b]) => rank(a) - rank(b) || compareText(a, b))
    .map(([key, value]) => `${key}: ${value.replace(/[\r\n]+/g, ' ')}`);
  return `${lines.join('\n')}\n\n${body}`;
}

/** SwarmForge's dashboard signs as `(New Task)`, and its daemon takes any name in parentheses for no role's. */
export const isDashboard = (sender: string | undefined): sender is string =>
  /^\(\P{Cc}{1,100}\)$/u.test(sender ?? '');

export function recipientsIn({ headers }: Handoff): string[] {
  const names = namesListedIn(headers.get('to') ?? '');
  if (names.length === 0) throw new PostriderError('invalid', 'It has no "to" header');
  return [...new Set(names)];
}

/** What stays the same at every stage, and tells a repeat from another handoff of the same name. */
export const fingerprintOf = ({ headers, body }: Handoff): string =>
  JSON.stringify([
    headers.get('id'),
    headers.get('from'),
    headers.get('commit'),
    headers.get('message'),
    body.trim(),
  ]);
