import { randomUUID } from 'node:crypto';
import { type ObjectStore, Objm, setSha256Backend } from '@nats-io/obj';
import { z } from 'zod';
import { hashOf } from '../identity/secrets.js';
import type { Connection } from './connection.js';
import { translated } from './nats-errors.js';
import { BLOB_BUCKET, chunkSubject, STREAMS } from './subjects.js';

// Its default hashes in JavaScript, on the event loop.
setSha256Backend('native');

export const blobRefSchema = z.object({ name: z.uuid(), sha256: z.string(), bytes: z.int().nonnegative() });
export type BlobRef = z.infer<typeof blobRefSchema>;

/** Bytes too large for a record. The signed record holds their hash, so they need no signature of their own. */
export class BlobStore {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  async put(bytes: Uint8Array): Promise<BlobRef> {
    const name = randomUUID();
    await this.#withStore((store) => store.putBlob({ name }, bytes));
    return { name, sha256: hashOf(bytes), bytes: bytes.length };
  }

  /**
   * Undefined if the blob is gone, or is not what the reference describes. It asks for one chunk at a time:
   * the object store's own reader floods a slow link, and never ends if its connection does.
   */
  async get({ name, sha256, bytes }: BlobRef): Promise<Buffer | undefined> {
    const info = await this.#withStore((store) => store.info(name));
    if (!info || info.deleted || info.size !== bytes) return undefined;
    const chunks: Uint8Array[] = [];
    let size = 0;
    for await (const { data } of this.#connection.scan(STREAMS.blobs, chunkSubject(info.nuid))) {
      chunks.push(data);
      if ((size += data.length) >= bytes) break;
    }
    const whole = Buffer.concat(chunks);
    return hashOf(whole) === sha256 ? whole : undefined;
  }

  async has({ name }: BlobRef): Promise<boolean> {
    const info = await this.#withStore((store) => store.info(name));
    return info !== null && !info.deleted;
  }

  async remove({ name }: BlobRef): Promise<void> {
    await this.#withStore((store) => store.delete(name));
  }

  #withStore<T>(use: (store: ObjectStore) => Promise<T>): Promise<T> {
    return withObjectStore(this.#connection, use);
  }
}

export function withObjectStore<T>(
  { jetstream }: Connection,
  use: (store: ObjectStore) => Promise<T>,
): Promise<T> {
  return translated(async () => use(await new Objm(jetstream).open(BLOB_BUCKET, false)), 'storage.blobBytes');
}
