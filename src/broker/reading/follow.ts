import type { Connection, StoredRecord } from '../connection/connection.js';
import { PullConsumer, type PulledRecord, type ConsumerSource } from './pull-consumer.js';

/** Is yielded whenever, by the server's own count, every record stored so far has been yielded. */
export const CAUGHT_UP = Symbol('caught up');

/** A pull that takes longer was held up by the link. */
const SLOW_PULL_MS = 1000;

export interface FollowOptions {
  signal: AbortSignal;
  /** Asked after each slow pull of a backlog, with its last record, for later ones that should go first. */
  lookAhead?: (last: PulledRecord) => Promise<StoredRecord[]>;
}

/**
 * Every matching record from the stream's start or `after`, then new ones as they come, fetched no faster than they are taken.
 * It ends when the signal is aborted, and throws on any doubt: a lost consumer, an unanswered pull or a gap.
 * Redelivery would reorder, so nothing is acknowledged or resumed. Start another instead.
 */
export async function* follow(
  connection: Connection,
  source: ConsumerSource,
  { signal, lookAhead }: FollowOptions,
): AsyncGenerator<StoredRecord | typeof CAUGHT_UP> {
  const consumer = await PullConsumer.open(connection, source);
  const yieldedEarly = new Set<number>();
  let isCaughtUp = false;
  try {
    while (!signal.aborted) {
      if (consumer.pending === 0 && !isCaughtUp) yield CAUGHT_UP;
      isCaughtUp = consumer.pending === 0;
      let last: PulledRecord | undefined;
      // A wait for new records takes no turn on the link.
      const endTurn = isCaughtUp ? undefined : await connection.flow.readersTurn();
      for await (last of consumer.pull(signal, endTurn)) {
        if (!yieldedEarly.delete(last.sequence)) yield last;
        isCaughtUp = last.pending === 0;
        if (isCaughtUp) yield CAUGHT_UP;
      }
      if (!lookAhead || !last || isCaughtUp || consumer.crossingMs < SLOW_PULL_MS) continue;
      for (const record of await lookAhead(last)) {
        if (yieldedEarly.has(record.sequence)) continue;
        yieldedEarly.add(record.sequence);
        yield record;
      }
    }
  } finally {
    consumer.close();
  }
}
