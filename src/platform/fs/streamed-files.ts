// Files too large for memory. Each passes a chunk at a time, with its checksum taken on the way.
import { createHash, randomBytes } from 'node:crypto';
import { constants, renameSync, rmSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { AttachmentRef } from '../../core/mail/attachment.js';
import { PostriderError } from '../../core/errors.js';
import { KIB } from '../../core/mail/limits.js';
import { quoted } from '../../core/text/text.js';
import { assertRegular } from './confined-files.js';
import { syncPath } from './durable-files.js';

export const CHUNK_BYTES = 128 * KIB;
export type Chunks = AsyncIterable<Uint8Array>;

/** Of a regular file. With `follow` off, not through a link. */
export async function* chunksOf(path: string, { follow = false } = {}): AsyncGenerator<Uint8Array> {
  const file = await open(
    path,
    constants.O_RDONLY | constants.O_NONBLOCK | (follow ? 0 : constants.O_NOFOLLOW),
  );
  try {
    assertRegular(await file.stat());
    for (;;) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(CHUNK_BYTES));
      if (bytesRead === 0) return;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
}

/** Counts and hashes whatever passes. */
export class Meter {
  bytes = 0;
  readonly #hash = createHash('sha256');

  /** `onChunk` may throw to stop it. */
  async *pass(chunks: Chunks, onChunk?: (bytes: number) => void): AsyncGenerator<Uint8Array> {
    for await (const chunk of chunks) {
      this.#hash.update(chunk);
      this.bytes += chunk.length;
      onChunk?.(this.bytes);
      yield chunk;
    }
  }

  result(): Pick<AttachmentRef, 'bytes' | 'sha256'> {
    return { bytes: this.bytes, sha256: this.#hash.copy().digest('hex') };
  }
}

/** Throws, at the latest after the last chunk, unless they are that attachment. */
export async function* verified(
  chunks: Chunks,
  { name, bytes, sha256 }: AttachmentRef,
  onChunk?: (bytes: number) => void,
): AsyncGenerator<Uint8Array> {
  const damaged = new PostriderError('invalid', `The attachment ${quoted(name)} does not match its checksum`);
  const meter = new Meter();
  yield* meter.pass(chunks, (soFar) => {
    if (soFar > bytes) throw damaged;
    onChunk?.(soFar);
  });
  if (meter.result().sha256 !== sha256) throw damaged;
}

/** The file appears whole and on disk, or not at all. */
export async function writeChunks(
  path: string,
  chunks: Chunks,
  temporaryName = `.${randomBytes(8).toString('hex')}.tmp`,
): Promise<void> {
  const temporary = join(dirname(path), temporaryName);
  rmSync(temporary, { force: true });
  const file = await open(temporary, 'wx');
  try {
    for await (const chunk of chunks) await file.writeFile(chunk);
    await file.sync();
    renameSync(temporary, path);
  } finally {
    await file.close();
    rmSync(temporary, { force: true });
  }
  await syncPath(dirname(path));
}
