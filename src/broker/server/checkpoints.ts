// Reads how far the streams have come, and carries the hub's checkpoints to the hosts and gateways that keep replicas.
// On the wire a checkpoint is called a `mark`.
import { z } from 'zod';
import type { StorePart } from '../../core/monitoring/checkpoint.js';
import type { Connection } from '../connection/connection.js';
import { gatewaySubject, namesIn, seenSubject, STREAMS } from '../subjects.js';
import type { Session } from '../connection/team-link.js';

const MAX_CHECKPOINT_LENGTH = 1000;
const KEY = 'store';

/** Unset by an older release, and null if it has none yet. */
const replicaSchema = z.object({ mark: z.string().max(MAX_CHECKPOINT_LENGTH).nullish() });

interface StreamPosition {
  sequence: number;
  /** When that record was stored. */
  storedAtMs: number;
  records: number;
}
export type StreamPositions = Record<StorePart | 'receipts', StreamPosition>;

/** Undefined if a stream is missing, or has no leader. */
export async function streamPositions(connection: Connection): Promise<StreamPositions | undefined> {
  const streams = await connection.streamInfos();
  const [mail, board, blobs, receipts] = (['mail', 'board', 'blobs', 'receipts'] as const).map((part) => {
    const info = streams.find(({ config }) => config.name === STREAMS[part]);
    if (!info || (connection.isClustered && !info.cluster?.leader)) return undefined;
    const { last_seq: sequence, last_ts: time, messages: records } = info.state;
    return { sequence, storedAtMs: Math.max(0, Date.parse(time) || 0), records };
  });
  return mail && board && blobs && receipts && { mail, board, blobs, receipts };
}

/** Undefined if there is no such record. */
export async function timeOfRecord(
  connection: Connection,
  part: StorePart,
  seq: number,
): Promise<number | undefined> {
  return seq > 0 ? (await connection.read(STREAMS[part], { seq }))?.storedAtMs : undefined;
}

/** For a host or a gateway. A checkpoint is only text to it: the hub signs it, and checks it when it asks for it back. */
export function keepCheckpoint(
  session: Session,
  memory: { get(key: string): string | undefined; put(key: string, checkpoint: string): unknown },
): void {
  session.presencePoll.answerAbout('mark', (checkpoint) => {
    if (checkpoint === '') return { mark: memory.get(KEY) ?? null };
    if (checkpoint.length <= MAX_CHECKPOINT_LENGTH) memory.put(KEY, checkpoint);
    return {};
  });
}

/** Undefined if it does not answer, or its release keeps none. */
export async function fetchCheckpoint(session: Session, who: string): Promise<{ mark?: string } | undefined> {
  const answer = await session.presencePoll.askAbout(who, ['mark'], replicaSchema);
  return typeof answer === 'string' || answer.mark === undefined
    ? undefined
    : { mark: answer.mark ?? undefined };
}

/** Returns whether it has arrived. */
export async function sendCheckpoint(session: Session, who: string, checkpoint: string): Promise<boolean> {
  return typeof (await session.presencePoll.askAbout(who, ['mark', checkpoint], replicaSchema)) !== 'string';
}

/** Reports each host and gateway as it connects, and each host once a minute after that. */
export function subscribeToArrivals({ connection }: Session, listener: (who: string) => void): void {
  for (const filter of [seenSubject(), gatewaySubject()])
    connection.subscribe(filter, ({ subject }) => listener(namesIn(subject)[1] ?? ''));
}
