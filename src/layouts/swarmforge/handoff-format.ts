// A handoff file: `key: value` lines, a blank line, and the body. It is not YAML.
import { PostriderError } from '../../core/errors.js';
import { compareText } from '../../core/text.js';

export const LAYOUT_NAME = 'swarmforge';
export const ENDING = '.handoff';

/** As the daemon writes them. Any other follows, in alphabetical order. */
const ORDER =
  'id from to recipient priority type role commit message created_at enqueued_at dequeued_at completed_at'.split(
    ' ',
  );

export interface Handoff {
  headers: Map<string, string>;
  body: string;
}

export const isHandoffName = (name: string): boolean =>
  name.endsWith(ENDING) &&
  /^[^./\\\p{Cc}\uFFFD][^/\\\p{Cc}\uFFFD]*$/u.test(name) &&
  !name.includes('.sync-conflict-') &&
  Buffer.byteLength(name) <= 255;

/** As the daemon reads it, and also with CRLF, indents, and known keys in another case. */
export function parseHandoff(text: string): Handoff {
  const start = /^\s*/.exec(text)?.[0].length ?? 0;
  const gap = /\r?\n[ \t]*\r?\n/.exec(text.slice(start));
  const head = text.slice(start, gap ? start + gap.index : undefined);
  const headers = new Map<string, string>();
  for (const line of head.split('\n')) {
    const colon = line.indexOf(':');
    const key = line.slice(0, Math.max(colon, 0)).trim();
    const isKnown = [...ORDER, 'task'].includes(key.toLowerCase());
    const at = isKnown ? colon : line.indexOf(': ');
    if (at > 0)
      headers.set(isKnown ? key.toLowerCase() : line.slice(0, at).trim(), line.slice(at + 1).trim());
  }
  return { headers, body: gap ? text.slice(start + gap.index + gap[0].length) : '' };
}

export function handoffText({ headers, body }: Handoff): string {
  const rank = (key: string): number => (ORDER.includes(key) ? ORDER.indexOf(key) : ORDER.length);
  const lines = [...headers]
    .sort(([a], [b]) => rank(a) - rank(b) || compareText(a, b))
    .map(([key, value]) => `${key}: ${value.replace(/[\r\n]+/g, ' ')}`);
  return `${lines.join('\n')}\n\n${body}`;
}

export function recipientsIn({ headers }: Handoff): string[] {
  const names = (headers.get('to') ?? '')
    .split(',')
    .map((name) => name.trim())
    .filter(Boolean);
  if (names.length === 0) throw new PostriderError('invalid', 'It has no "to" header');
  return [...new Set(names)];
}

/** What stays the same at every stage, and tells a repeat from another handoff of the same name. */
export const essenceOf = ({ headers, body }: Handoff): string =>
  JSON.stringify([
    headers.get('id'),
    headers.get('from'),
    headers.get('commit'),
    headers.get('message'),
    body.trim(),
  ]);
