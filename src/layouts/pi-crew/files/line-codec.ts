import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { decodeText } from '../../../platform/fs/decode-text.js';

/** Turns a file's bytes into lines and back, in the encoding that its byte order mark names. */
export class LineCodec {
  readonly encoding: 'utf-8' | 'utf-16le' | 'utf-16be';
  readonly #newline: Buffer;

  constructor(start: Buffer) {
    this.encoding = getBOMEncoding(start) ?? 'utf-8';
    this.#newline = this.encode('\n');
  }

  /** Each line keeps its newline. */
  split(bytes: Buffer): { lines: Buffer[]; rest: Buffer } {
    const [lines, width] = [[] as Buffer[], this.#newline.length];
    let start = 0;
    for (let at = bytes.indexOf(this.#newline); at >= 0; at = bytes.indexOf(this.#newline, at + 1))
      if (at % width === 0) lines.push(bytes.subarray(start, (start = at + width)));
    return { lines, rest: bytes.subarray(start) };
  }

  /** Without the white space around it, or the zeros that a power cut can leave before it. */
  decode(line: Buffer): string {
    // In a UTF-8 file, a line that another program has appended may bring a mark of its own.
    return decodeText(line, 'The line', this.encoding === 'utf-8' ? undefined : this.encoding)
      .replace(/^[\s\0]+/, '')
      .trimEnd();
  }

  encode(text: string): Buffer {
    if (this.encoding === 'utf-8') return Buffer.from(text);
    const bytes = Buffer.from(text, 'utf16le');
    return this.encoding === 'utf-16be' ? bytes.swap16() : bytes;
  }
}
