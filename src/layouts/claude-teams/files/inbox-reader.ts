import { messageOf } from '../../../core/errors.js';
import { decodeText } from '../../../platform/fs/decode-text.js';
import { entriesIn, type InboxEntry, isUnread } from './inbox-file.js';
import { snapshotOf, versionOf } from './shared-file.js';

/** Stands for the entries that are known, so that the rest of a file is JSON by itself. */
const PLACEHOLDER = Buffer.from('[{}');

export interface InboxFile {
  version: string;
  /** Unset if it is being written, or is broken. Empty if there is no file. */
  entries?: InboxEntry[];
  unread?: InboxEntry[];
  /** Why there are none. */
  error?: string;
}

interface Parsed {
  bytes: Buffer;
  entries: InboxEntry[];
  /** The byte after each entry. Empty unless the file is plain UTF-8. */
  ends: number[];
}

function parse(bytes: Buffer): Parsed {
  const text = decodeText(bytes, 'The file');
  const entries = entriesIn(text);
  if (bytes[0] !== PLACEHOLDER[0]) return { bytes, entries, ends: [] };
  let [character, byte] = [1, 1];
  const ends = entries.map(({ json }) => {
    const end = text.indexOf(json, character) + json.length;
    byte += Buffer.byteLength(text.slice(character, end));
    character = end;
    return byte;
  });
  return { bytes, entries, ends };
}

/** How many of the old entries the file still starts with, byte for byte. */
function countUnchanged(old: Parsed, bytes: Buffer): number {
  let [least, most] = [0, old.ends.length];
  while (least < most) {
    const count = Math.ceil((least + most) / 2);
    const [start, end] = [old.ends[least - 1] ?? 0, old.ends[count - 1]];
    if (bytes.subarray(start, end).equals(old.bytes.subarray(start, end))) least = count;
    else most = count - 1;
  }
  return least;
}

function parseChanged(old: Parsed, bytes: Buffer): Parsed {
  const count = countUnchanged(old, bytes);
  const start = old.ends[count - 1];
  if (start === undefined) return parse(bytes);
  try {
    const rest = parse(Buffer.concat([PLACEHOLDER, bytes.subarray(start)]));
    return {
      bytes,
      entries: old.entries.slice(0, count).concat(rest.entries.slice(1)),
      ends: old.ends
        .slice(0, count)
        .concat(rest.ends.slice(1).map((end) => end - PLACEHOLDER.length + start)),
    };
  } catch {
    // Parsed whole, so that the error gives its place in the whole file.
    return parse(bytes);
  }
}

/** Reads one inbox. 2.1.47 keeps every entry that it has read, so only what follows the unchanged ones is parsed. */
export class InboxReader {
  readonly path: string;
  #parsed: Parsed = { bytes: Buffer.alloc(0), entries: [], ends: [] };
  #file: InboxFile | undefined;

  constructor(path: string) {
    this.path = path;
  }

  /** The same object for as long as the file's version is the same. */
  current(): InboxFile {
    return this.#file?.version === versionOf(this.path) ? this.#file : this.read();
  }

  /** For a copy that is to replace the file: two writes in one tick of the clock can leave one version. */
  read(): InboxFile {
    const { version, bytes = Buffer.from('[]') } = snapshotOf(this.path);
    try {
      const { entries } = (this.#parsed = parseChanged(this.#parsed, bytes));
      return (this.#file = { version, entries, unread: entries.filter(isUnread) });
    } catch (error) {
      return (this.#file = { version, error: messageOf(error) });
    }
  }
}
