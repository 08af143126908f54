// The lines at the top of a handoff, as the helper writes them and as people do.
import { quoted } from '../../../core/text/text.js';
import { SENDABLE_KINDS } from '../../../core/vocabulary.js';
import {
  booleanIn,
  knownAs,
  namesListedIn,
  priorityIn,
  wordIn,
  WRITTEN_PRIORITY_RULE,
} from '../../../core/mail/written-fields.js';

/** As the daemon writes them. Any other follows, in alphabetical order. */
export const ORDER =
  'id from to recipient priority type role commit message created_at enqueued_at dequeued_at completed_at'.split(
    ' ',
  );
const KNOWN = [...ORDER, ...'task kind reply_to approved failed postrider_id postrider_task'.split(' ')];
/** Each stage writes these anew, so a repeat of one means nothing. */
const STAMPS = ['recipient', 'enqueued_at', 'dequeued_at', 'completed_at'];

const flagIn = (value: string): string | undefined => booleanIn(value)?.toString();

/** How the helper would have spelt a header's value. Undefined if there is no telling. */
const SPELLINGS = new Map<string, (value: string) => string | undefined>([
  ['from', (value) => value],
  ['to', (value) => namesListedIn(value).join(',')],
  ['priority', (value) => priorityIn(value)?.toString().padStart(2, '0')],
  ['type', (value) => wordIn(value, ['note', 'git_handoff'])],
  ['kind', (value) => wordIn(value, SENDABLE_KINDS)],
  ['commit', (value) => value],
  ['reply_to', (value) => value],
  ['approved', flagIn],
  ['failed', flagIn],
]);

function split(line: string): [key: string, value: string] | undefined {
  const colon = line.indexOf(':');
  const start = line.slice(0, Math.max(colon, 0)).trim();
  const known = knownAs(start, KNOWN);
  // The daemon splits at the first ": ", so a key that it does not know may hold a colon.
  const at = known || (!line.includes(': ') && /^[\w-]+$/.test(start)) ? colon : line.indexOf(': ');
  const key = known ?? line.slice(0, Math.max(at, 0)).trim();
  return key === '' ? undefined : [key, line.slice(at + 1).trim()];
}

/** `errors` has whatever could be read in two ways, or would be lost. Of a repeated key the last counts, as for the daemon. */
export function headersIn(
  lines: string[],
  firstLine: number,
): { headers: Map<string, string>; errors: string[] } {
  const headers = new Map<string, string>();
  const lineOf = new Map<string, number>();
  const errors: string[] = [];
  for (const [index, line] of lines.entries()) {
    const number = firstLine + index;
    const [key, written] = split(line) ?? [];
    if (key === undefined || written === undefined) {
      if (!/^(#|-*$)/.test(line.trim()))
        errors.push(`Line ${number} is not a "key: value" header. A blank line must come before the body`);
      continue;
    }
    const spell = SPELLINGS.get(key);
    const bare = spell ? (/^(["'])([^"']*)\1$/.exec(written)?.[2]?.trim() ?? written) : written;
    const value = spell?.(bare) ?? bare;
    if (spell && value === '') continue;
    if (KNOWN.includes(key) && !STAMPS.includes(key) && (headers.get(key) ?? value) !== value)
      errors.push(`Lines ${lineOf.get(key)} and ${number} give different "${key}" headers`);
    headers.set(key, value);
    lineOf.set(key, number);
  }
  const check = (key: string, rule: string): void => {
    const value = headers.get(key);
    if (value !== undefined && SPELLINGS.get(key)?.(value) === undefined)
      errors.push(`Line ${lineOf.get(key)}: its "${key}" header, ${quoted(value)}, ${rule}`);
  };
  check('priority', WRITTEN_PRIORITY_RULE);
  check('failed', 'must be true or false');
  // Later versions of SwarmForge have an "approved" header of their own.
  if (headers.get('kind') === 'shutdown_response') check('approved', 'must be true or false');
  return { headers, errors };
}
