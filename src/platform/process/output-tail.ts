/** The last bytes of something that may never end. */
export class OutputTail {
  readonly #mostBytes: number;
  readonly #chunks: Buffer[] = [];
  #bytes = 0;

  constructor(mostBytes: number) {
    this.#mostBytes = mostBytes;
  }

  readonly add = (chunk: Buffer): void => {
    this.#chunks.push(chunk);
    this.#bytes += chunk.length;
    while (this.#bytes - (this.#chunks[0]?.length ?? 0) >= this.#mostBytes)
      this.#bytes -= this.#chunks.shift()?.length ?? 0;
  };

  text(): string {
    return lastBytesOf(Buffer.concat(this.#chunks), this.#mostBytes);
  }
}

/** Starts at a whole character. */
export function lastBytesOf(bytes: Buffer, mostBytes: number): string {
  let start = Math.max(0, bytes.length - mostBytes);
  const isInsideCharacter = (): boolean => ((bytes[start] ?? 0) & 0xc0) === 0x80;
  for (let skipped = 0; start > 0 && skipped < 3 && isInsideCharacter(); skipped++) start++;
  return bytes.toString('utf8', start);
}
