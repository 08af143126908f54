import { randomUUID } from 'node:crypto';
import { type ObjectStore, Objm } from '@nats-io/obj';
import { z } from 'zod';
import { PostriderError } from '../core/errors.js';
import { hashOf } from '../identity/secrets.js';
import { aborted, Scope, within } from '../platform/waiting.js';
import type { Connection } from './connection.js';
import { translated } from './nats-errors.js';
import { BLOB_BUCKET } from './subjects.js';

const STALL_MS = 30_000;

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

  /** Undefined if the blob is gone, or is not what the reference describes. */
  get({ name, sha256, bytes }: BlobRef): Promise<Buffer | undefined> {
    return this.#withStore(async (store) => {
      const object = await store.get(name);
      if (!object) return undefined;
      // The same failure reaches us through the reader.
      object.error.catch(() => undefined);
      const reader = object.data.getReader();
      try {
        const chunks: Uint8Array[] = [];
        for (let size = 0; size < bytes;) {
          const chunk = await this.#unlessStalled(reader.read());
          if (chunk.done) return undefined;
          size += chunk.value.length;
          chunks.push(chunk.value);
        }
        const whole = Buffer.concat(chunks);
        return hashOf(whole) === sha256 ? whole : undefined;
      } catch (error) {
        if (error instanceof Error && error.message.includes('corrupt object')) return undefined;
        throw error;
      } finally {
        reader.cancel().catch(() => undefined);
      }
    });
  }

  async remove({ name }: BlobRef): Promise<void> {
    await this.#withStore((store) => store.delete(name));
  }

  #withStore<T>(use: (store: ObjectStore) => Promise<T>): Promise<T> {
    return translated(async () => use(await new Objm(this.#connection.jetstream).open(BLOB_BUCKET, false)));
  }

  /** The object store's reader never ends by itself when its connection or its chunks go away. */
  #unlessStalled<T>(read: Promise<T>): Promise<T> {
    return within(new Scope([this.#connection.signal], STALL_MS), async (signal) => {
      const result = await Promise.race([read, aborted(signal)]);
      if (result === undefined) throw new PostriderError('unreachable', 'A download from the hub stalled');
      return result;
    });
  }
}
