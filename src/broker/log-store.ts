import { z } from 'zod';
import { MIB } from '../core/mail/limits.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { type Connection, parsedIn, type StoredRecord } from './connection/connection.js';
import { translated } from './connection/nats-errors.js';
import { CAUGHT_UP, follow } from './reading/follow.js';
import { logSubject, STREAMS } from './subjects.js';

/** An attempt keeps the segment that it is writing, and the one before. */
const SEGMENT_BYTES = MIB;
/** What a record takes besides its output. */
const RECORD_BYTES = 200;

const headSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  fence: z.int(),
  attempt: z.int(),
  owner: z.string(),
  offset: z.int(),
  /** How much the attempt had stored before this record. */
  stored: z.int(),
});

export interface LogPosition {
  fence: number;
  /** How many bytes that attempt had put out before. */
  offset: number;
}

export interface LogChunk extends LogPosition {
  attempt: number;
  owner: string;
  chunk: Uint8Array;
}

/** A record is a line of JSON, and then the output as it came. */
function parsed({ data }: StoredRecord): (LogChunk & { stored: number }) | undefined {
  const end = data.indexOf(0x0a);
  const head = parsedIn(headSchema, data.subarray(0, end));
  return head && { ...head, chunk: data.subarray(end + 1) };
}

/** The output of tasks' attempts. Only gateways can reach it, so it is not signed. */
export class LogStore {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /** Safe to repeat. */
  async append(taskId: number, { chunk, ...place }: LogChunk): Promise<void> {
    const connection = this.#connection;
    const record = await connection.readLast(STREAMS.logs, logSubject(taskId, place.fence));
    const last = record && parsed(record);
    if (last && place.offset + chunk.length <= last.offset + last.chunk.length) return;
    const stored = last ? last.stored + last.chunk.length + RECORD_BYTES : 0;
    const segment = Math.floor(stored / SEGMENT_BYTES);
    const subject = logSubject(taskId, place.fence, segment);
    if (segment >= 2 && subject !== record?.subject)
      await connection.purge(STREAMS.logs, logSubject(taskId, place.fence, segment - 2));
    const head = Buffer.from(`${JSON.stringify({ version: FORMAT_VERSION, ...place, stored })}\n`);
    await translated(() => connection.publish(subject, Buffer.concat([head, chunk]), {}));
  }

  /** A task's records past a sequence number. See `follow`. */
  async *follow(
    taskId: number,
    after: number,
    signal: AbortSignal,
  ): AsyncGenerator<(LogChunk & { sequence: number }) | typeof CAUGHT_UP> {
    const source = { stream: STREAMS.logs, filters: [logSubject(taskId)], after };
    for await (const record of follow(this.#connection, source, { signal })) {
      if (record === CAUGHT_UP) yield record;
      else {
        const chunk = parsed(record);
        if (chunk) yield { ...chunk, sequence: record.sequence };
      }
    }
  }

  remove(taskId: number): Promise<void> {
    return this.#connection.purge(STREAMS.logs, logSubject(taskId));
  }
}
