/** The last bytes of something that may never end. */
export class OutputTail {
  readonly #maxBytes: number;
  readonly #chunks: Buffer[] = [];
  #bytes = 0;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  readonly add = (chunk: Buffer): void => {
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    while (this.#bytes - (this.#chunks[0]?.length ?? 0) >= this.#maxBytes)
      this.#bytes -= this.#chunks.shift()?.length ?? 0;
  };

  text(): string {
    return lastBytesOf(Buffer.concat(this.#chunks), this.#maxBytes);
  }
}

/** Starts at a whole character. */
export function lastBytesOf(bytes: Buffer, maxBytes: number): string {
  let start = Math.max(0, bytes.length - maxBytes);
  const isInsideCharacter = (): boolean => ((bytes[start] ?? 0) & 0xc0) === 0x80;
  for (let skipped = 0; start > 0 && skipped < 3 && isInsideCharacter(); skipped++) start++;
  return bytes.toString('utf8', start);
}
