import { closeSync, constants, fstatSync, openSync, readSync, type Stats } from 'node:fs';
import { hasCode } from '../../../core/errors.js';
import { MIB } from '../../../core/mail/limits.js';
import { assertRegular, isSameVersion, statOf } from '../../../platform/fs/confined-files.js';
import { LineCodec } from './line-codec.js';
import { archivesOf } from './run-folder.js';

const CHUNK_BYTES = MIB;
const LONGEST_LINE_BYTES = 128 * MIB;
/** Long enough to hold the last line's end and tell it from another's. */
const TAIL_BYTES = 1024;

export interface RawLine {
  file: string;
  number: number;
  /** Throws for bytes that are not text. */
  text: () => string;
}

interface Chunk {
  lines: RawLine[];
  /** They start at the top of a file, and some may have been given before. */
  isFromTheTop: boolean;
  hasMore: boolean;
  /** A last line with no newline, which is given again until it has one. */
  unended?: RawLine & { sinceMs: number };
}

function bytesAt(descriptor: number, position: number, length: number): Buffer {
  const buffer = Buffer.allocUnsafe(length);
  return buffer.subarray(0, readSync(descriptor, buffer, 0, length, position));
}

/** Reads only what a file has gained. The position is a shortcut: after any other change it starts from the top. */
export class FileCursor {
  readonly #path: string;
  codec = new LineCodec(Buffer.alloc(0));
  #stats: Stats | undefined;
  #offset = 0;
  #number = 0;
  #tail: Buffer = Buffer.alloc(0);
  #last: Omit<Chunk, 'lines' | 'isFromTheTop'> = { hasMore: false };

  constructor(path: string) {
    this.#path = path;
  }

  read(): Chunk {
    if (!this.#last.hasMore && isSameVersion(this.#stats, statOf(this.#path)))
      return { lines: [], isFromTheTop: false, ...this.#last };
    let descriptor: number;
    try {
      descriptor = openSync(this.#path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    } catch (error) {
      if (!hasCode(error, 'ENOENT')) throw error;
      this.rewind();
      return { lines: [], isFromTheTop: true, hasMore: false };
    }
    try {
      return this.#readOn(descriptor);
    } finally {
      closeSync(descriptor);
    }
  }

  rewind(): void {
    this.#stats = undefined;
    this.codec = new LineCodec(Buffer.alloc(0));
  }

  #readOn(descriptor: number): Chunk {
    const stats = fstatSync(descriptor);
    assertRegular(stats);
    const isFromTheTop = !this.#hasOnlyGrown(descriptor, stats);
    if (isFromTheTop) [this.#offset, this.#number] = [0, 0];
    if (this.#offset === 0) this.codec = new LineCodec(bytesAt(descriptor, 0, 2));
    const { codec } = this;
    const left = stats.size - this.#offset;
    let [length, split] = [0, codec.split(Buffer.alloc(0))];
    while (split.lines.length === 0 && length < Math.min(left, LONGEST_LINE_BYTES)) {
      length = Math.min(left, Math.max(CHUNK_BYTES, 4 * length), LONGEST_LINE_BYTES);
      split = codec.split(bytesAt(descriptor, this.#offset, length));
    }
    const hasMore = length < left;
    // A line over the limit is given in pieces, each of which is then reported as broken.
    const ended = split.lines.length === 0 && hasMore ? [split.rest] : split.lines;
    const raw = (bytes: Buffer, number: number): RawLine => ({
      file: this.#path,
      number,
      text: () => codec.decode(bytes),
    });
    const lines = ended.map((bytes) => raw(bytes, ++this.#number));
    for (const bytes of ended) this.#offset += bytes.length;
    this.#tail = this.#tailIn(descriptor);
    this.#stats = stats;
    const isUnended = !hasMore && split.rest.length > 0;
    const unended = { ...raw(Buffer.from(split.rest), this.#number + 1), sinceMs: performance.now() };
    this.#last = { hasMore, unended: isUnended ? unended : undefined };
    return { lines, isFromTheTop, ...this.#last };
  }

  #hasOnlyGrown(descriptor: number, { ino, size, mtimeMs }: Stats): boolean {
    const last = this.#stats;
    if (last?.ino !== ino || size < last.size || (size === last.size && mtimeMs !== last.mtimeMs))
      return false;
    return this.#tailIn(descriptor).equals(this.#tail);
  }

  #tailIn(descriptor: number): Buffer {
    const length = Math.min(this.#offset, TAIL_BYTES);
    return bytesAt(descriptor, this.#offset - length, length);
  }
}

/** Follows a log through its rotations: each archive once, oldest first, and then the live file. */
export class LogCursor {
  readonly live: FileCursor;
  readonly #path: string;
  readonly #archivesRead = new Set<string>();
  #archive: { path: string; cursor: FileCursor } | undefined;

  constructor(path: string) {
    this.#path = path;
    this.live = new FileCursor(path);
  }

  read(): Chunk {
    if (!this.#archive) {
      const chunk = this.live.read();
      // Listed after the read, so that no rotation can put newer lines before older ones.
      const path = chunk.isFromTheTop && archivesOf(this.#path).find((one) => !this.#archivesRead.has(one));
      if (!path) return chunk;
      this.live.rewind();
      this.#archive = { path, cursor: new FileCursor(path) };
    }
    const { lines, isFromTheTop, hasMore, unended } = this.#archive.cursor.read();
    if (!hasMore) {
      this.#archivesRead.add(this.#archive.path);
      this.#archive = undefined;
    }
    return { lines: unended ? [...lines, unended] : lines, isFromTheTop, hasMore: true };
  }
}
