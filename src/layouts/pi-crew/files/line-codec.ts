import { decodeText } from '../../../platform/fs/decode-text.js';

/** Turns a file's bytes into lines and back, in the encoding that its first two bytes announce. */
export class LineCodec {
  readonly #utf16Mark: Buffer | undefined;
  readonly #newline: Buffer;

  constructor(start: Buffer) {
    const isUtf16 = ['fffe', 'feff'].includes(start.toString('hex', 0, 2));
    this.#utf16Mark = isUtf16 ? Buffer.from(start.subarray(0, 2)) : undefined;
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
    const marked = this.#utf16Mark ? Buffer.concat([this.#utf16Mark, line]) : line;
    return decodeText(marked, 'The line')
      .replace(/^[\s\0]+/, '')
      .trimEnd();
  }

  encode(text: string): Buffer {
    if (!this.#utf16Mark) return Buffer.from(text);
    const bytes = Buffer.from(text, 'utf16le');
    return this.#utf16Mark[0] === 0xfe ? bytes.swap16() : bytes;
  }
}
