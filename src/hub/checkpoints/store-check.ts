// Compares a store that the hub has just connected to with its own last checkpoint.
import type { BoardStore } from '../../broker/board-store.js';
import type { Connection } from '../../broker/connection/connection.js';
import { streamPositions, type StreamPositions, timeOfRecord } from '../../broker/server/checkpoints.js';
import { PostriderError } from '../../core/errors.js';
import { STORE_PARTS, type StorePart } from '../../core/monitoring/checkpoint.js';
import { pause } from '../../platform/async/abort.js';
import type { CheckpointRecord } from './checkpoint-files.js';

/** A new leader may have yet to apply the last entries that its cluster has agreed on. */
const CATCH_UP_MS = 5000;

interface StoreReading {
  streams: StreamPositions;
  boardRevision: number;
  highestTaskId: number;
  /** The parts that have less than at the checkpoint. */
  behind: StorePart[];
}

export async function checkStore(
  store: { connection: Connection; board: BoardStore },
  checkpoint: CheckpointRecord | undefined,
  highestUsedId: number,
): Promise<StoreReading> {
  const { connection, board } = store;
  // Ids that were already missing at the last start are not a new loss.
  const expectedId = highestUsedId > (checkpoint?.starts.at(-1)?.highestTaskId ?? 0) ? highestUsedId : 0;
  for (let [last, since] = ['', performance.now()]; ;) {
    const streams = await streamPositions(connection);
    if (!streams) throw new PostriderError('unreachable', "One of the team's streams has no leader yet");
    const [boardRevision, highestTaskId] = await Promise.all([board.latestRevision(), board.highestId()]);
    const behind: StorePart[] = [];
    for (const part of STORE_PARTS) {
      const lacksIds = part === 'board' && highestTaskId < expectedId;
      if (
        lacksIds ||
        (checkpoint && (await isBehind(connection, part, { streams, boardRevision }, checkpoint)))
      )
        behind.push(part);
    }
    const progress = String(
      behind.map((part) => Math.min(streams[part].sequence, checkpoint?.streams[part].sequence ?? 0)),
    );
    if (progress !== last) [last, since] = [progress, performance.now()];
    if (behind.length === 0 || !connection.isClustered || performance.now() - since > CATCH_UP_MS)
      return { streams, boardRevision, highestTaskId, behind };
    await pause(200, connection.signal);
  }
}

async function isBehind(
  connection: Connection,
  part: StorePart,
  { streams, boardRevision }: Pick<StoreReading, 'streams' | 'boardRevision'>,
  checkpoint: CheckpointRecord,
): Promise<boolean> {
  const [now, then] = [streams[part], checkpoint.streams[part]];
  if (now.sequence < then.sequence) return true;
  // Others may have written first, and used the lost records' numbers again.
  const storedAtMs = await timeOfRecord(connection, part, then.sequence);
  if (storedAtMs !== undefined) return storedAtMs > Math.max(then.storedAtMs, checkpoint.atMs);
  // A server that was stopped properly keeps its numbers when records are cut off. In a cluster, others remove records too.
  if (connection.isClustered) return false;
  if (part === 'board') return boardRevision < checkpoint.boardRevision;
  const wasNotCleanedUp =
    checkpoint.rest === 'stopped' ||
    (checkpoint.rest === 'quiet' && streams.receipts.sequence === checkpoint.streams.receipts.sequence);
  return part === 'mail' && wasNotCleanedUp && now.records - (now.sequence - then.sequence) < then.records;
}
