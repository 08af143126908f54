import type { AttachmentRef } from '../../core/mail/attachment.js';
import { PostriderError } from '../../core/errors.js';
import { quoted } from '../../core/text/text.js';
import type { Chunks } from '../../platform/fs/streamed-files.js';
import { ObjectStore } from './object-store.js';
import { freedSubject, holdSubject, namesIn, STREAMS } from '../subjects.js';
import { storeSigned, type TeamContext } from '../connection/team-context.js';

export const ATTACHMENT_PREFIX = 'attachment-';
/** Holds the uploads that a sender may name again. */
const CACHE = 'cache';

type Uploads = Pick<AttachmentRef, 'id'>[];

/** Attachments' bytes. Whatever refers to one is signed and holds its checksum. */
export class AttachmentStore {
  readonly #context: TeamContext;
  readonly #objects: ObjectStore;

  constructor(context: TeamContext) {
    this.#context = context;
    this.#objects = new ObjectStore(context.connection);
  }

  put(id: string, chunks: Chunks): Promise<void> {
    return this.#objects.put(ATTACHMENT_PREFIX + id, chunks);
  }

  async has({ id, bytes }: AttachmentRef): Promise<boolean> {
    return (await this.#objects.find(ATTACHMENT_PREFIX + id))?.size === bytes;
  }

  /** The bytes are not verified, and are fetched no faster than the caller takes them. */
  async *read({ id, name }: Pick<AttachmentRef, 'id' | 'name'>): AsyncGenerator<Uint8Array> {
    const gone = new PostriderError('not_found', `The attachment ${quoted(name)} is no longer on the hub`);
    const info = await this.#objects.find(ATTACHMENT_PREFIX + id);
    if (!info) throw gone;
    let chunks = 0;
    for await (const chunk of this.#objects.chunksOf(info)) {
      yield chunk;
      chunks++;
    }
    if (chunks < info.chunks) throw gone;
  }

  /** Keeps them on the hub for a task. */
  async hold(attachments: Uploads, holder: string): Promise<void> {
    for (const { id } of attachments) await storeSigned(this.#context, holdSubject(id, holder));
  }

  /** Takes back a hold for a call that was refused. Its caller may name the uploads again. */
  async undoHold(attachments: Uploads, holder: string): Promise<void> {
    for (const { id } of attachments)
      await this.#context.connection.purge(STREAMS.presence, holdSubject(id, holder));
  }

  cache(attachments: Uploads): Promise<void> {
    return this.hold(attachments, CACHE);
  }

  /** Ends the caching of what was last named before that time. */
  async uncacheBefore(atMs: number): Promise<void> {
    const { connection } = this.#context;
    for await (const { subject, storedAtMs } of connection.scan(
      STREAMS.presence,
      holdSubject(undefined, CACHE),
    )) {
      if (storedAtMs >= atMs) return;
      await connection.purge(STREAMS.presence, subject);
    }
  }

  /** The mark only lets the hub remove them sooner, so a store with no room for it holds up nothing. */
  async release(attachments: Uploads, holder: string): Promise<void> {
    for (const { id } of attachments) {
      await storeSigned(this.#context, freedSubject(id)).catch(() => undefined);
      await this.#context.connection.purge(STREAMS.presence, holdSubject(id, holder));
    }
  }

  /** The ids that tasks hold, and those that some task has released. */
  async marks(): Promise<{ held: Set<string>; freed: Set<string> }> {
    const { connection } = this.#context;
    const idsUnder = async (filter: string): Promise<Set<string>> =>
      new Set((await connection.subjectsIn(STREAMS.presence, filter)).map((one) => namesIn(one)[1] ?? ''));
    return { freed: await idsUnder(freedSubject()), held: await idsUnder(holdSubject()) };
  }

  async remove(id: string): Promise<void> {
    await this.#objects.remove(ATTACHMENT_PREFIX + id);
    await this.#context.connection.purge(STREAMS.presence, freedSubject(id));
  }
}
