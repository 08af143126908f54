// The bucket of large bodies and attachments, in the format of NATS's object store.
import { createHash, randomUUID } from 'node:crypto';
import { JsHeaders } from '@nats-io/jetstream';
import { Objm, type ObjectInfo } from '@nats-io/obj';
import { headers, type MsgHdrs } from '@nats-io/transport-node';
import { fieldsIn } from '../../core/text/json-text.js';
import { CHUNK_BYTES } from '../../platform/fs/streamed-files.js';
import type { Connection } from '../connection/connection.js';
import { translated } from '../connection/nats-errors.js';
import { BLOB_BUCKET, chunkSubject, metaSubject, STREAMS } from '../subjects.js';

const padded = (bytes: Buffer): string => bytes.toString('base64').replaceAll('+', '-').replaceAll('/', '_');
const metaSubjectOf = (name: string): string => metaSubject(padded(Buffer.from(name)));

/** The client's own reader floods a slow link, and its writer cannot change the size of its chunks on the way. */
export class ObjectStore {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** It gets its name only once all its chunks are stored. */
  async put(name: string, source: AsyncIterable<Uint8Array> | Iterable<Uint8Array>): Promise<void> {
    const { flow } = this.#connection;
    const nuid = randomUUID().replaceAll('-', '');
    const hash = createHash('sha256');
    const writes = new Set<Promise<void>>();
    let [size, chunks] = [0, 0];
    let failure: Error | undefined;
    try {
      for await (const bytes of source) {
        hash.update(bytes);
        for (let at = 0; at < bytes.length; chunks++) {
          const chunk = bytes.subarray(at, at + Math.min(CHUNK_BYTES, flow.up.size >> 1));
          const release = await flow.uploads.acquire(chunk.length);
          const write: Promise<void> = (
            failure ? Promise.resolve() : this.#publish(chunkSubject(nuid), chunk)
          )
            .catch((error: unknown) => void (failure ??= error as Error))
            .finally(() => (release(), writes.delete(write)));
          writes.add(write);
          if (failure) throw failure;
          at += chunk.length;
        }
        size += bytes.length;
      }
      await Promise.all(writes);
      if (failure) throw failure;
      const digest = `SHA-256=${padded(hash.digest())}`;
      const info = { bucket: BLOB_BUCKET, name, nuid, size, chunks, digest, mtime: new Date().toISOString() };
      const rollUp = headers();
      rollUp.set(JsHeaders.RollupHdr, JsHeaders.RollupValueSubject);
      const meta = Buffer.from(JSON.stringify({ ...info, deleted: false }));
      await this.#publish(metaSubjectOf(name), meta, rollUp);
    } catch (error) {
      await Promise.all(writes);
      // The name may have been stored with only the answer lost, so it goes first. The hub removes what this leaves.
      await this.#purge(metaSubjectOf(name))
        .then(() => this.#purge(chunkSubject(nuid)))
        .catch(() => undefined);
      throw error;
    }
  }

  async find(name: string): Promise<ObjectInfo | undefined> {
    const info = await translated(async () =>
      (await new Objm(this.#connection.jetstream).open(BLOB_BUCKET, false)).info(name),
    );
    return info && !info.deleted ? info : undefined;
  }

  /** They are fetched no faster than the caller takes them. Fewer come than `info` counts if it is removed meanwhile. */
  async *chunksOf({ nuid, chunks, size }: ObjectInfo): AsyncGenerator<Uint8Array> {
    const connection = this.#connection;
    for (let [count, sequence] = [0, 0]; count < chunks; count++) {
      const request = { seq: sequence + 1, next_by_subj: chunkSubject(nuid) };
      const record = await connection.flow.download(Math.ceil(size / chunks), () =>
        connection.read(STREAMS.blobs, request),
      );
      if (!record) return;
      sequence = record.sequence;
      yield record.data;
    }
  }

  /** Needs no room, unlike the client's own delete, which stores a marker. The name goes first, so it never outlasts its chunks. */
  async remove(name: string): Promise<void> {
    const info = await this.find(name);
    await this.#purge(metaSubjectOf(name));
    if (info) await this.#purge(chunkSubject(info.nuid));
  }

  /** Only a gateway may ask. */
  async names(): Promise<string[]> {
    const subjects = await this.#connection.subjectsIn(STREAMS.blobs, metaSubject('*'));
    return subjects.map((subject) => Buffer.from(subject.split('.').at(-1) ?? '', 'base64url').toString());
  }

  /**
   * Removes the chunks of uploads that were cut off, and markers of deleted objects.
   * Returns the uploads that are still under way.
   */
  async removeStrays(stalledMs: number): Promise<string[]> {
    const connection = this.#connection;
    const startedAtMs = Date.now();
    // Listed first, so that an upload that ends meanwhile is seen to have its name.
    const unnamed = new Set(await connection.subjectsIn(STREAMS.blobs, chunkSubject('*')));
    for await (const { subject, data } of connection.scan(STREAMS.blobs, metaSubject('*'))) {
      const { nuid, deleted } = fieldsIn(Buffer.from(data).toString());
      if (deleted === true || typeof nuid !== 'string') await this.#purge(subject);
      else unnamed.delete(chunkSubject(nuid));
    }
    for (const subject of unnamed) {
      const last = await connection.readLast(STREAMS.blobs, subject);
      if (last && startedAtMs - last.storedAtMs <= stalledMs) continue;
      await this.#purge(subject);
      unnamed.delete(subject);
    }
    return [...unnamed];
  }

  /** Only a gateway may ask. */
  async capacityBytes(): Promise<number> {
    return (await this.#connection.streamInfo(STREAMS.blobs)).config.max_bytes;
  }

  /** Only a gateway may ask. */
  async isHalfFull(): Promise<boolean> {
    const { state, config } = await this.#connection.streamInfo(STREAMS.blobs);
    return state.bytes > config.max_bytes / 2;
  }

  async #publish(subject: string, data: Uint8Array, header?: MsgHdrs): Promise<void> {
    await translated(() => this.#connection.publish(subject, data, { headers: header }), 'storage.blobBytes');
  }

  #purge(filter: string): Promise<void> {
    return this.#connection.purge(STREAMS.blobs, filter);
  }
}
