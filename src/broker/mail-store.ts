import { z } from 'zod';
import { PostriderError } from '../core/errors.js';
import { KIB } from '../core/limits.js';
import { groupOf, messageIdSchema, newGroup } from '../core/message-id.js';
import { charactersIn, type Content, contentSchema, type Envelope, headSchema } from '../core/message.js';
import { GATEWAY } from '../core/names.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { blobRefSchema, BlobStore } from './blob-store.js';
import { jsonIn, type StoredRecord } from './connection.js';
import { CAUGHT_UP, follow, type Following } from './follow.js';
import { hasApiCode, isOverLimit, translated } from './nats-errors.js';
import { mailSubject, parseMailSubject, type Route, STREAMS } from './subjects.js';
import { openSigned, type TeamContext } from './team-context.js';

const LARGEST_INLINE_CONTENT = 512 * KIB;
/** No name can look like it. */
const NOBODY = '@probe';
const ALREADY_REMOVED = [10037, 10043, 10057];

export const storedEnvelopeSchema = headSchema.extend({
  previous: messageIdSchema.optional(),
  content: z.union([contentSchema, z.object({ blob: blobRefSchema })]),
});
export type StoredEnvelope = z.infer<typeof storedEnvelopeSchema>;

const parcelSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  envelopes: z.array(storedEnvelopeSchema),
});

/** One record of the mail stream: envelopes of one group for one agent, under one signature. */
export interface Parcel extends Route {
  sequence: number;
  storedAtMs: number;
  /** Empty if the record is forged or unreadable. */
  envelopes: StoredEnvelope[];
}

export class MailStore {
  readonly #context: TeamContext;
  readonly #blobs: BlobStore;

  constructor(context: TeamContext) {
    this.#context = context;
    this.#blobs = new BlobStore(context.connection);
  }

  /** Stores envelopes of one group as one parcel. Storing them twice is harmless: readers drop repeats. */
  async store(to: string, envelopes: [Envelope, ...Envelope[]]): Promise<void> {
    const { connection, signer, sign } = this.#context;
    const subject = mailSubject({ to, origin: signer, group: groupOf(envelopes[0].id) });
    const stored: StoredEnvelope[] = [];
    for (const envelope of envelopes) stored.push(await this.pack(envelope));
    try {
      await translated(
        () => connection.store(subject, { version: FORMAT_VERSION, envelopes: stored }, sign),
        'storage.mailBytes',
      );
    } catch (error) {
      // Only a refusal proves that nothing refers to the blobs.
      if (error instanceof Error && isOverLimit(error.cause)) await this.removeBlobs(stored);
      throw error;
    }
  }

  /** Makes an envelope small enough for a record, by storing a large content apart. */
  async pack(envelope: Envelope): Promise<StoredEnvelope> {
    const bytes = oversized(envelope.content);
    return bytes ? { ...envelope, content: { blob: await this.#blobs.put(bytes) } } : envelope;
  }

  /** Whether its body is gone, and a relay still has one to send again. Such an envelope counts as not being there. */
  async mustComeAgain({ origin }: Pick<Route, 'origin'>, { content }: StoredEnvelope): Promise<boolean> {
    return origin !== GATEWAY && 'blob' in content && !(await this.#blobs.has(content.blob));
  }

  /** Fetches the content if it travels as a blob. Undefined if that is gone. */
  async open(envelope: StoredEnvelope): Promise<Envelope | undefined> {
    const { content } = envelope;
    if (!('blob' in content)) return { ...envelope, content };
    const bytes = await this.#blobs.get(content.blob);
    const fetched = bytes && contentIn(bytes);
    return fetched && { ...envelope, content: fetched };
  }

  /** All mail that the hub holds for these agents, then new mail as it comes. See `follow`. */
  async *follow(agents: string[], how: Following): AsyncGenerator<Parcel | typeof CAUGHT_UP> {
    const source = { stream: STREAMS.mail, filters: agents.map((to) => mailSubject({ to })) };
    for await (const record of follow(this.#context.connection, source, how)) {
      yield record === CAUGHT_UP ? record : await this.parcelIn(record);
    }
  }

  async *find(route: Partial<Route>, afterSequence = 0): AsyncGenerator<Parcel> {
    for await (const record of this.#context.connection.scan(
      STREAMS.mail,
      mailSubject(route),
      afterSequence,
    )) {
      yield await this.parcelIn(record);
    }
  }

  async at(sequence: number): Promise<Parcel | undefined> {
    const record = await this.#context.connection.read(STREAMS.mail, { seq: sequence });
    return record && this.parcelIn(record);
  }

  /** Stores a parcel for nobody, and waits until a reader gives it back. The hub removes it like any such mail. */
  async probe(signal: AbortSignal): Promise<void> {
    const { connection, signer, sign } = this.#context;
    const group = newGroup();
    const subject = mailSubject({ to: NOBODY, origin: signer, group });
    await translated(
      () => connection.store(subject, { version: FORMAT_VERSION, envelopes: [] }, sign),
      'storage.mailBytes',
    );
    for await (const parcel of this.follow([NOBODY], { signal }))
      if (parcel !== CAUGHT_UP && parcel.group === group) return;
    throw new PostriderError('unreachable', 'The hub stored the probe, but did not give it back');
  }

  async removeBlobs(envelopes: StoredEnvelope[]): Promise<void> {
    for (const { content } of envelopes) if ('blob' in content) await this.#blobs.remove(content.blob);
  }

  remove(sequence: number): Promise<void> {
    const { streams } = this.#context.connection.manager;
    return translated(async () => {
      await streams.deleteMessage(STREAMS.mail, sequence, false).catch((error: unknown) => {
        if (!hasApiCode(error, ...ALREADY_REMOVED)) throw error;
      });
    });
  }

  async removeUpTo(sequence: number): Promise<void> {
    await translated(() =>
      this.#context.connection.manager.streams.purge(STREAMS.mail, { seq: sequence + 1 }),
    );
  }

  async parcelIn(record: StoredRecord): Promise<Parcel> {
    const route = parseMailSubject(record.subject);
    const parcel = await openSigned(this.#context, record, { signer: route.origin, schema: parcelSchema });
    const envelopes = parcel?.envelopes.filter(({ id }) => groupOf(id) === route.group) ?? [];
    return { ...route, sequence: record.sequence, storedAtMs: record.storedAtMs, envelopes };
  }
}

function oversized(content: Content): Buffer | undefined {
  // No character takes more than six bytes as JSON.
  if (6 * charactersIn(content) < LARGEST_INLINE_CONTENT) return undefined;
  const bytes = Buffer.from(JSON.stringify(content));
  return bytes.length > LARGEST_INLINE_CONTENT ? bytes : undefined;
}

function contentIn(bytes: Uint8Array): Content | undefined {
  try {
    return contentSchema.parse(jsonIn(bytes));
  } catch {
    return undefined;
  }
}
