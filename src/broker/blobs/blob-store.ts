import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { MINUTE, SECOND } from '../../core/text/duration.js';
import { MIB } from '../../core/mail/limits.js';
import { type Content, contentSchema } from '../../core/mail/message.js';
import { hashOf } from '../../identity/secrets.js';
import { type Connection, parsedIn } from '../connection/connection.js';
import { ObjectStore } from './object-store.js';

/** How long a gateway adds recipients to a body. The hub keeps one that no mail names for longer than this. */
const GATEWAY_SHARES_MS = 30 * SECOND;
const CACHE_BYTES = 16 * MIB;

export const blobRefSchema = z.object({ name: z.uuid(), sha256: z.string(), bytes: z.int().nonnegative() });
export type BlobRef = z.infer<typeof blobRefSchema>;

/** The upload of one body, shared by all of its recipients. */
export interface Upload {
  ref: Promise<BlobRef>;
  /** How many records name it, or may yet. */
  users: number;
  doneAt?: number;
}

/** Contents too large for a record. The signed record holds their hash, so they need no signature of their own. */
export class BlobStore {
  readonly #objects: ObjectStore;
  readonly #sharesMs: number;
  /** By message id. */
  readonly #uploads = new LRUCache<string, Upload>({ max: 1000 });
  /** Those under way, by hash, so that a body crosses the link once for all of a host's agents. */
  readonly #downloads = new Map<string, Promise<Content | undefined>>();
  readonly #cache = new LRUCache<string, Content>({
    maxSize: CACHE_BYTES,
    ttl: MINUTE,
    ttlAutopurge: true,
    updateAgeOnGet: true,
  });

  constructor(connection: Connection) {
    this.#objects = new ObjectStore(connection);
    // A relay sends a body again if the hub has dropped it. A gateway cannot.
    this.#sharesMs = connection.isHost ? Infinity : GATEWAY_SHARES_MS;
  }

  /** Copies of a message that come with the same `key` share one upload. */
  async put(content: Content, key: string | undefined): Promise<Upload> {
    const known = key === undefined ? undefined : this.#uploads.get(key);
    if (key !== undefined && known) {
      known.users++;
      const isGood =
        known.doneAt === undefined ||
        (performance.now() - known.doneAt < this.#sharesMs && (await this.has(await known.ref)));
      if (isGood) return known;
      if (this.#uploads.get(key) === known) this.#uploads.delete(key);
      return this.put(content, key);
    }
    const upload: Upload = { ref: this.#store(content), users: 1 };
    upload.ref.then(
      () => (upload.doneAt = performance.now()),
      () => this.#forget(upload),
    );
    if (key !== undefined) this.#uploads.set(key, upload);
    return upload;
  }

  /** Call when a record that would have named it was refused. The blob is removed with its last user. */
  async release(upload: Upload): Promise<void> {
    if (--upload.users > 0) return;
    this.#forget(upload);
    await this.#objects.remove((await upload.ref).name);
  }

  /** Undefined if the blob is gone, or is not what the reference describes. */
  async get(ref: BlobRef): Promise<Content | undefined> {
    const { sha256, bytes } = ref;
    const known = this.#cache.get(sha256) ?? this.#downloads.get(sha256);
    // Another blob of the same content may be gone while this one is there.
    if (known) return (await known) ?? this.#fetch(ref);
    const download = this.#fetch(ref);
    this.#downloads.set(sha256, download);
    try {
      const content = await download;
      // A body that is larger than the cache is kept too, in place of all others.
      if (content) this.#cache.set(sha256, content, { size: Math.min(bytes, CACHE_BYTES) });
      return content;
    } finally {
      this.#downloads.delete(sha256);
    }
  }

  async has({ name }: BlobRef): Promise<boolean> {
    return (await this.#objects.find(name)) !== undefined;
  }

  async #store(content: Content): Promise<BlobRef> {
    const [name, bytes] = [randomUUID(), Buffer.from(JSON.stringify(content))];
    await this.#objects.put(name, [bytes]);
    return { name, sha256: hashOf(bytes), bytes: bytes.length };
  }

  async #fetch({ name, sha256, bytes }: BlobRef): Promise<Content | undefined> {
    const info = await this.#objects.find(name);
    if (info?.size !== bytes) return undefined;
    const chunks: Uint8Array[] = [];
    for await (const chunk of this.#objects.chunksOf(info)) chunks.push(chunk);
    const whole = Buffer.concat(chunks);
    return hashOf(whole) === sha256 ? parsedIn(contentSchema, whole) : undefined;
  }

  #forget(upload: Upload): void {
    for (const [key, other] of [...this.#uploads]) if (other === upload) this.#uploads.delete(key);
  }
}
