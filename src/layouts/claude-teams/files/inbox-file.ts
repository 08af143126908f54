// An inbox is one JSON array. Its entries are kept as text, so that they travel untouched.
import { createHash } from 'node:crypto';
import { PostriderError } from '../../../core/errors.js';
import {
  assertDepth,
  elementsOf,
  isObject,
  membersOf,
  objectText,
  parseJson,
} from '../../../core/text/json-text.js';
import { booleanIn, knownAs, withKnownKeysText } from '../../../core/mail/written-fields.js';

export type Fields = Record<string, unknown>;

const KEYS = ['from', 'text', 'summary', 'timestamp', 'color', 'msgV', 'msg_id', 'type', 'read'];
/** The most that `limits.jsonDepth` can be. `JSON.stringify` overflows the stack not far above it. */
const MAX_DEPTH = 1000;

export interface InboxEntry {
  /** As it was written, which is how it goes back into its file. */
  json: string;
  /** Under the client's spelling of each key. Empty if it is no object. */
  fields: Fields;
  /** The same through the client's rewrites. 2.1.47 gives an entry no id. */
  identity: string;
}

export function objectIn(json: string): Fields | undefined {
  // Most texts are prose, and an exception for each would cost far more than this.
  if (!/^\s*\{/.test(json)) return undefined;
  try {
    const value: unknown = JSON.parse(json);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Of two spellings of one key, the client's counts. `cleanEntry` keeps such an entry from travelling. */
function fieldsIn(json: string): Fields {
  const written = objectIn(json) ?? {};
  const respelt = Object.entries(written).flatMap(([key, value]) => {
    const known = knownAs(key, KEYS) ?? key;
    return known === key || !Object.hasOwn(written, known) ? [[known, value] as const] : [];
  });
  return Object.fromEntries(respelt);
}

export function entryFrom(json: string): InboxEntry {
  const fields = fieldsIn(json);
  const marks = [fields.from, fields.text, fields.timestamp, fields.msg_id];
  const identity = createHash('sha256').update(
    JSON.stringify(marks.map((mark) => (typeof mark === 'object' ? null : mark))),
  );
  return { json, fields, identity: identity.digest('base64url').slice(0, 22) };
}

/**
 * An unread entry in a form that the client takes: the very same text, if it is in one. Throws if it could be read
 * in two ways. 2.1.358 silently discards an entry with no timestamp.
 */
export function cleanEntry(json: string, timestamp: string): string {
  assertDepth(json, MAX_DEPTH);
  if (!objectIn(json)) throw new PostriderError('invalid', 'The entry is not a JSON object');
  const text = withKnownKeysText(json, KEYS, 'The entry');
  const fields = objectIn(text) ?? {};
  const [hasTime, looksUnread] = [typeof fields.timestamp === 'string', (fields.read ?? false) === false];
  if (hasTime && looksUnread) return text;
  const members = new Map(membersOf(text));
  if (!hasTime) members.set('timestamp', JSON.stringify(timestamp));
  if (!looksUnread) members.set('read', 'false');
  return objectText(members);
}

export const isUnread = ({ fields }: InboxEntry): boolean => booleanIn(fields.read) !== true;

export function entriesIn(text: string): InboxEntry[] {
  if (Array.isArray(parseJson(text, 'The file'))) return elementsOf(text).map(entryFrom);
  throw new PostriderError('invalid', 'The file must hold a JSON array, with "[" and "]" around its entries');
}

/** As the client writes it: two-space indents, and no last newline. */
export function inboxText(entries: Pick<InboxEntry, 'json'>[]): string {
  return entries.length === 0 ? '[]' : `[\n  ${entries.map(({ json }) => json).join(',\n  ')}\n]`;
}

export const entryJson = (fields: Fields): string => JSON.stringify(fields, null, 2).replaceAll('\n', '\n  ');

/** Counts identities, since two entries can be the same in every field. */
export class IdentityCounts {
  readonly #counts = new Map<string, number>();

  constructor(identities: string[]) {
    for (const identity of identities) this.#counts.set(identity, (this.#counts.get(identity) ?? 0) + 1);
  }

  /** False once there is none of that identity left. */
  take(identity: string): boolean {
    const left = this.#counts.get(identity) ?? 0;
    this.#counts.set(identity, Math.max(0, left - 1));
    return left > 0;
  }
}
