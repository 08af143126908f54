// An inbox is one JSON array. Its entries are kept as text, so that they travel untouched.
import { createHash } from 'node:crypto';
import { elementsOf } from '../../core/json-text.js';
import { decodeText } from '../../platform/decode-text.js';
import { type Snapshot, snapshotOf } from './shared-file.js';

export type Fields = Record<string, unknown>;

export interface InboxEntry {
  json: string;
  /** Empty if it is no object. */
  fields: Fields;
  /** The same through the client's rewrites. 2.1.47 gives an entry no id. */
  identity: string;
}

export interface InboxFile extends Pick<Snapshot, 'version'> {
  /** Unset if it is being written, or is broken. Empty if there is no file. */
  entries?: InboxEntry[];
}

export function objectIn(json: string): Fields | undefined {
  try {
    const value: unknown = JSON.parse(json);
    return typeof value === 'object' && value !== null && !Array.isArray(value)
      ? (value as Fields)
      : undefined;
  } catch {
    return undefined;
  }
}

export function entryFrom(json: string): InboxEntry {
  const fields = objectIn(json) ?? {};
  const identity = createHash('sha256').update(
    JSON.stringify([fields.from, fields.text, fields.timestamp, fields.msg_id]),
  );
  return { json, fields, identity: identity.digest('base64url').slice(0, 22) };
}

export const isUnread = ({ fields }: InboxEntry): boolean => fields.read !== true;

export function readInbox(path: string): InboxFile {
  const { version, bytes } = snapshotOf(path);
  if (!bytes) return { version, entries: [] };
  try {
    const text = decodeText(bytes, path);
    return {
      version,
      entries: Array.isArray(JSON.parse(text)) ? elementsOf(text).map(entryFrom) : undefined,
    };
  } catch {
    return { version };
  }
}

/** As the client writes it: two-space indents, and no last newline. */
export function inboxText(entries: Pick<InboxEntry, 'json'>[]): string {
  return entries.length === 0 ? '[]' : `[\n  ${entries.map(({ json }) => json).join(',\n  ')}\n]`;
}

export const entryJson = (fields: Fields): string => JSON.stringify(fields, null, 2).replaceAll('\n', '\n  ');

/** Counts identities, since two entries can be the same in every field. */
export class Tally {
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
