import type { LogChunk, LogPosition, LogStore } from '../broker/log-store.js';
import { CAUGHT_UP } from '../broker/reading/follow.js';
import { isFinished } from '../core/vocabulary.js';
import { Scope, within } from '../platform/async/abort.js';
import { type Board, boardUnreachableError } from './board.js';

interface LogRequest {
  taskId: number;
  from: LogPosition;
  /** Waits for further output, until the task is finished. */
  follow: boolean;
  write: (chunk: LogChunk) => Promise<void>;
}

/** Writes each byte once. What a stale attempt stores after its successor has begun is left out. */
export async function streamLog(
  board: Board,
  logs: LogStore,
  request: LogRequest,
  caller: AbortSignal,
): Promise<void> {
  const { taskId, follow, write } = request;
  let { fence, offset } = request.from;
  let after = 0;

  async function read(signal: AbortSignal, { untilCaughtUp }: { untilCaughtUp: boolean }): Promise<void> {
    for await (const record of logs.follow(taskId, after, signal)) {
      if (record === CAUGHT_UP) {
        if (untilCaughtUp) return;
        continue;
      }
      const { sequence, ...stored } = record;
      after = sequence;
      const start = stored.fence === fence ? Math.max(offset, stored.offset) : stored.offset;
      const chunk = stored.chunk.subarray(start - stored.offset);
      if (stored.fence < fence || chunk.length === 0) continue;
      await write({ ...stored, offset: start, chunk });
      [fence, offset] = [stored.fence, start + chunk.length];
    }
  }

  const isOver = (): boolean => isFinished(board.index.get(taskId)?.status ?? 'cancelled');
  if (follow && !isOver()) {
    const running = new Scope([caller, board.signal]);
    void board.index.changes.until(isOver, running.signal).then(running.end);
    await within(running, (signal) => read(signal, { untilCaughtUp: false }));
  }
  // An attempt stores its output before its result, so this finds all that is left.
  await within(new Scope([caller, board.signal]), (signal) => read(signal, { untilCaughtUp: true }));
  caller.throwIfAborted();
  if (board.signal.aborted) throw boardUnreachableError();
}
