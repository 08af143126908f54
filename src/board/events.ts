import type { BoardStore } from '../broker/board-store.js';
import { CAUGHT_UP } from '../broker/reading/follow.js';
import { lastEventOf, type StoredTask, type StoredTaskEvent } from '../core/task/task.js';

/** Every event up to this point has been yielded. */
interface Position {
  epoch: string;
  revision: number;
}

type BoardUpdate = { task: StoredTask; events: StoredTaskEvent[] } | { caughtUpTo: Position };

/**
 * Each task's events after a position, or from now on. The store keeps only a task's newest revision, so a
 * position is safe to resume from only when nothing newer was waiting. It ends when the signal is aborted.
 */
export async function* followEvents(
  store: BoardStore,
  from: Position | undefined,
  signal: AbortSignal,
): AsyncGenerator<BoardUpdate> {
  const now = await store.position();
  const { epoch } = now;
  const start = from ?? now;
  // On a board that was wiped or restored since, every event is new.
  let settled = start.epoch === epoch && start.revision <= now.revision ? start.revision : 0;
  let followed = settled;
  const lastYielded = new Map<number, number>();
  if (!from) yield { caughtUpTo: now };
  for await (const entry of store.follow(signal, { after: settled })) {
    if (entry === CAUGHT_UP) {
      settled = followed;
      lastYielded.clear();
      yield { caughtUpTo: { epoch, revision: settled } };
      continue;
    }
    const { id, task } = entry;
    followed = entry.revision;
    if (!task) continue;
    const isNew = ({ number, revision = entry.revision }: StoredTaskEvent): boolean =>
      revision > settled && number > (lastYielded.get(id) ?? 0);
    const events = task.history.filter(isNew);
    lastYielded.set(id, lastEventOf(task));
    if (events.length > 0) yield { task, events };
  }
}
