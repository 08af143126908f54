import type { ObjectStore } from '@nats-io/obj';
import { z } from 'zod';
import type { Attachment } from '../core/attachment.js';
import { PostriderError } from '../core/errors.js';
import { quoted } from '../core/text.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { CHUNK_BYTES, type Chunks } from '../platform/streamed-files.js';
import { withObjectStore } from './blob-store.js';
import { jsonIn } from './connection.js';
import { translated } from './nats-errors.js';
import { chunkSubject, freedSubject, holdSubject, metaSubject, namesIn, STREAMS } from './subjects.js';
import type { TeamContext } from './team-context.js';

const PREFIX = 'attachment-';
const metaSchema = z.object({ name: z.string(), nuid: z.string(), deleted: z.boolean().optional() });

/** Attachments' bytes. Whatever refers to one is signed and holds its checksum. */
export class AttachmentStore {
  readonly #context: TeamContext;

  constructor(context: TeamContext) {
    this.#context = context;
  }

  /** A chunk at a time, so that other mail goes in between. */
  async put(id: string, chunks: Chunks): Promise<void> {
    const iterator = chunks[Symbol.asyncIterator]();
    let sourceFault: Error | undefined;
    const source = new ReadableStream<Uint8Array>({
      async pull(controller) {
        const next = await iterator
          .next()
          .catch((error: unknown) => Promise.reject((sourceFault = error as Error)));
        if (next.done) controller.close();
        else controller.enqueue(next.value);
      },
    });
    try {
      await this.#withStore((store) =>
        store.put({ name: PREFIX + id, options: { max_chunk_size: CHUNK_BYTES } }, source),
      );
    } catch (error) {
      void iterator.return?.();
      throw sourceFault ?? error;
    }
  }

  async has({ id, bytes }: Attachment): Promise<boolean> {
    const info = await this.#withStore((store) => store.info(PREFIX + id));
    return info !== null && !info.deleted && info.size === bytes;
  }

  /** Unchecked, and no faster than it is taken. */
  async *read({ id, name }: Pick<Attachment, 'id' | 'name'>): AsyncGenerator<Uint8Array> {
    const gone = new PostriderError('not_found', `The attachment ${quoted(name)} is no longer on the hub`);
    const info = await this.#withStore((store) => store.info(PREFIX + id));
    if (!info || info.deleted) throw gone;
    let chunks = 0;
    for await (const { data } of this.#context.connection.scan(STREAMS.blobs, chunkSubject(info.nuid))) {
      yield data;
      if (++chunks === info.chunks) return;
    }
    if (chunks < info.chunks) throw gone;
  }

  /** Keeps them on the hub for a task. */
  async hold(attachments: Attachment[], holder: string): Promise<void> {
    for (const { id } of attachments) await this.#mark(holdSubject(id, holder));
  }

  async letGo(attachments: Attachment[], holder: string): Promise<void> {
    for (const { id } of attachments) {
      await this.#mark(freedSubject(id));
      await this.#purge(STREAMS.presence, holdSubject(id, holder));
    }
  }

  /**
   * Removes the chunks of uploads that were cut off, and large bodies whose mail never came or is gone.
   * Attachments that are whole stay.
   */
  async removeStrays({ stalledMs, bodyMs }: { stalledMs: number; bodyMs: number }): Promise<void> {
    const { connection } = this.#context;
    const startedAtMs = Date.now();
    // Listed first, so that an upload that ends meanwhile is seen to have its name.
    const unnamed = new Set(await this.#subjects(STREAMS.blobs, chunkSubject('*')));
    for await (const { subject, data, storedAtMs } of connection.scan(STREAMS.blobs, metaSubject('*'))) {
      const { name = '', nuid, deleted } = metaSchema.safeParse(jsonIn(data)).data ?? {};
      const isStray = deleted || (!name.startsWith(PREFIX) && startedAtMs - storedAtMs > bodyMs);
      if (isStray) await this.#purge(STREAMS.blobs, subject);
      else if (nuid) unnamed.delete(chunkSubject(nuid));
    }
    for (const subject of unnamed) {
      const last = await connection.read(STREAMS.blobs, { last_by_subj: subject });
      if (last && startedAtMs - last.storedAtMs > stalledMs) await this.#purge(STREAMS.blobs, subject);
    }
  }

  /** The ids that tasks hold, and those that some task has let go of. */
  async marks(): Promise<{ held: Set<string>; freed: Set<string> }> {
    const idsUnder = async (filter: string): Promise<Set<string>> =>
      new Set((await this.#subjects(STREAMS.presence, filter)).map((subject) => namesIn(subject)[1] ?? ''));
    return { freed: await idsUnder(freedSubject()), held: await idsUnder(holdSubject()) };
  }

  /** Every attachment's id. */
  async ids(): Promise<string[]> {
    const names = (await this.#subjects(STREAMS.blobs, metaSubject('*'))).map((subject) =>
      Buffer.from(subject.split('.').at(-1) ?? '', 'base64url').toString(),
    );
    return names.flatMap((name) => (name.startsWith(PREFIX) ? name.slice(PREFIX.length) : []));
  }

  async remove(id: string): Promise<void> {
    const info = await this.#withStore((store) => store.info(PREFIX + id));
    if (info) await this.#purge(STREAMS.blobs, chunkSubject(info.nuid));
    // The store's own delete would leave a record behind for good.
    const encoded = Buffer.from(PREFIX + id)
      .toString('base64')
      .replaceAll('+', '-')
      .replaceAll('/', '_');
    await this.#purge(STREAMS.blobs, metaSubject(encoded));
    await this.#purge(STREAMS.presence, freedSubject(id));
  }

  async #subjects(stream: string, filter: string): Promise<string[]> {
    const { state } = await translated(() =>
      this.#context.connection.manager.streams.info(stream, { subjects_filter: filter }),
    );
    return Object.keys(state.subjects ?? {});
  }

  #mark(subject: string): Promise<void> {
    const { connection, sign } = this.#context;
    return translated(() => connection.store(subject, { version: FORMAT_VERSION }, sign));
  }

  async #purge(stream: string, filter: string): Promise<void> {
    await translated(() => this.#context.connection.manager.streams.purge(stream, { filter }));
  }

  #withStore<T>(use: (store: ObjectStore) => Promise<T>): Promise<T> {
    return withObjectStore(this.#context.connection, use);
  }
}
