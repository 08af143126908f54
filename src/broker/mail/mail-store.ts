import { z } from 'zod';
import { PostriderError } from '../../core/errors.js';
import { KIB } from '../../core/mail/limits.js';
import { groupOf, messageIdSchema, newGroup } from '../../core/mail/message-id.js';
import { charactersIn, contentSchema, type Envelope, headSchema } from '../../core/mail/message.js';
import { GATEWAY } from '../../core/team/names.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { blobRefSchema, BlobStore, type Upload } from '../blobs/blob-store.js';
import type { Connection, RecordRef, StoredRecord } from '../connection/connection.js';
import { CAUGHT_UP, follow, type FollowOptions } from '../reading/follow.js';
import { LookAhead } from '../reading/look-ahead.js';
import { hasApiCode, isOverLimit, translated } from '../connection/nats-errors.js';
import { MAX_PAYLOAD } from '../server/server-config.js';
import { mailSubject, parseMailSubject, type MailRoute, STREAMS } from '../subjects.js';
import { openSigned, type TeamContext } from '../connection/team-context.js';

const LARGEST_INLINE_CONTENT = 512 * KIB;
const SMALLEST_SHARED_CONTENT = 8 * KIB;
const USUAL_RECORD_BYTES = 16 * KIB;
/** The address of probes. It is no valid name, so no agent can have it. */
export const NOBODY = '@probe';
const ALREADY_REMOVED = [10037, 10043, 10057];

export const storedEnvelopeSchema = headSchema.extend({
  previous: messageIdSchema.optional(),
  content: z.union([contentSchema, z.object({ blob: blobRefSchema })]),
});
export type StoredEnvelope = z.infer<typeof storedEnvelopeSchema>;

const batchSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  envelopes: z.array(storedEnvelopeSchema),
});

/** One record of the mail stream: envelopes of one group for one agent, under one signature. */
export interface Batch extends MailRoute, RecordRef {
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

  /** Stores envelopes of one group as one batch. Storing them twice is harmless: readers drop repeats. */
  async store(
    to: string,
    envelopes: [Envelope, ...Envelope[]],
  ): Promise<RecordRef & { envelopes: StoredEnvelope[] }> {
    const { connection, signer, sign } = this.#context;
    const [{ id, from }] = envelopes;
    const subject = mailSubject({ to, origin: signer, group: groupOf(id) });
    const stored: StoredEnvelope[] = [];
    const uploads: Upload[] = [];
    // Without an upload nothing is awaited here, so that batches are stored in the order of these calls.
    for (const envelope of envelopes)
      stored.push(this.needsBlob(envelope) ? await this.#upload(envelope, uploads) : envelope);
    try {
      const write = (): Promise<RecordRef> =>
        connection.store(subject, { version: FORMAT_VERSION, envelopes: stored }, sign, { from });
      return { ...(await translated(write, 'storage.mailBytes')), envelopes: stored };
    } catch (error) {
      // After any other error the record may have been stored, and then it needs its blobs.
      if (error instanceof Error && isOverLimit(error.cause))
        for (const upload of uploads) await this.#blobs.release(upload);
      throw error;
    }
  }

  /** Whether its content is stored as a blob: it is too large for one record, or for a record to each recipient. */
  needsBlob({ content, recipients }: Envelope): boolean {
    const copies = recipients && this.#sharesBodies ? recipients.length : 1;
    const forCopies = Math.max(LARGEST_INLINE_CONTENT / copies, SMALLEST_SHARED_CONTENT);
    const limit = Math.min(forCopies, this.#context.connection.flow.up.largestRecord);
    const characters = charactersIn(content);
    // No character takes more than six bytes as JSON.
    return (
      characters > limit || (6 * characters > limit && Buffer.byteLength(JSON.stringify(content)) > limit)
    );
  }

  /** Makes an envelope small enough for a record, by storing a large content as a blob. */
  async pack(envelope: Envelope): Promise<StoredEnvelope> {
    return this.needsBlob(envelope) ? this.#upload(envelope, []) : envelope;
  }

  /** Whether the hub has lost its body, and its relay can send it again. Readers treat such an envelope as missing. */
  async mustBeResent(
    { origin }: Pick<MailRoute, 'origin'>,
    { content }: Pick<StoredEnvelope, 'content'>,
  ): Promise<boolean> {
    return origin !== GATEWAY && 'blob' in content && !(await this.#blobs.has(content.blob));
  }

  /** Fetches the content if it is stored as a blob. Undefined if that is gone. */
  async open(envelope: StoredEnvelope): Promise<Envelope | undefined> {
    const { content } = envelope;
    if (!('blob' in content)) return { ...envelope, content };
    const fetched = await this.#blobs.get(content.blob);
    return fetched && { ...envelope, content: fetched };
  }

  /** All mail that the hub holds for these agents, then new mail as it comes. See `follow`. */
  async *follow(
    agents: string[],
    { signal }: Pick<FollowOptions, 'signal'>,
  ): AsyncGenerator<Batch | typeof CAUGHT_UP> {
    const { connection } = this.#context;
    const source = { stream: STREAMS.mail, filters: agents.map((to) => mailSubject({ to })) };
    const origins = (): string[] => [GATEWAY, ...this.#context.roster().record.hosts.map(({ name }) => name)];
    const ahead = connection.isHost ? new LookAhead(connection, agents, origins) : undefined;
    const lookAhead: FollowOptions['lookAhead'] = ahead && ((last) => ahead.next(last, signal));
    try {
      for await (const record of follow(connection, source, { signal, lookAhead })) {
        if (record === CAUGHT_UP) {
          ahead?.close();
          yield record;
          continue;
        }
        const batch = await this.batchIn(record);
        // Old servers cut the subject of a record that crosses a cluster. A read by sequence number gets all of it.
        yield batch.envelopes.length > 0 ? batch : ((await this.at(record.sequence)) ?? batch);
      }
    } finally {
      ahead?.close();
    }
  }

  async *find(route: Partial<MailRoute>, afterSequence = 0): AsyncGenerator<Batch> {
    const next = (after: number): Promise<Batch | undefined> =>
      this.#read({ seq: after + 1, next_by_subj: mailSubject(route) });
    for (let batch = await next(afterSequence); batch; batch = await next(batch.sequence)) yield batch;
  }

  at(sequence: number): Promise<Batch | undefined> {
    return this.#read({ seq: sequence });
  }

  /** Whether that very record is still there. Its data is not fetched, and `signature` may be just the start of one. */
  async holds(route: MailRoute, { sequence, signature }: RecordRef): Promise<boolean> {
    const { connection } = this.#context;
    const filters = [mailSubject(route)];
    const source = { stream: STREAMS.mail, filters, after: sequence - 1, headersOnly: true };
    for await (const record of follow(connection, source, connection))
      return record !== CAUGHT_UP && record.sequence === sequence && record.signature.startsWith(signature);
    throw connection.signal.reason;
  }

  /** Stores a batch for nobody, and waits until a reader returns it. The hub removes it like any such mail. */
  async probe(signal: AbortSignal): Promise<void> {
    const { connection, signer, sign } = this.#context;
    const group = newGroup();
    const subject = mailSubject({ to: NOBODY, origin: signer, group });
    const empty = { version: FORMAT_VERSION, envelopes: [] };
    await translated(() => connection.store(subject, empty, sign), 'storage.mailBytes');
    for await (const batch of this.follow([NOBODY], { signal }))
      if (batch !== CAUGHT_UP && batch.group === group) return;
    throw new PostriderError('unreachable', 'The hub stored the probe, but did not give it back');
  }

  /** Whether the largest record might not fit. Only a gateway may ask. */
  async isNearlyFull(): Promise<boolean> {
    const { state, config } = await this.#context.connection.streamInfo(STREAMS.mail);
    return config.max_bytes - state.bytes < MAX_PAYLOAD;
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

  async batchIn(record: StoredRecord): Promise<Batch> {
    const route = parseMailSubject(record.subject);
    const batch = await openSigned(this.#context, record, { signer: route.origin, schema: batchSchema });
    const envelopes = batch?.envelopes.filter(({ id }) => groupOf(id) === route.group) ?? [];
    const { sequence, signature, storedAtMs } = record;
    return { ...route, sequence, signature, storedAtMs, envelopes };
  }

  /** A hub of the first release removes a blob with the first copy that is settled. */
  get #sharesBodies(): boolean {
    return this.#context.roster().record.features.includes('shared-bodies');
  }

  async #upload(envelope: Envelope, uploads: Upload[]): Promise<StoredEnvelope> {
    const upload = await this.#blobs.put(envelope.content, this.#sharesBodies ? envelope.id : undefined);
    uploads.push(upload);
    return { ...envelope, content: { blob: await upload.ref } };
  }

  async #read(request: Parameters<Connection['read']>[1]): Promise<Batch | undefined> {
    const { connection } = this.#context;
    const record = await connection.flow.download(USUAL_RECORD_BYTES, () =>
      connection.read(STREAMS.mail, request),
    );
    return record && this.batchIn(record);
  }
}
