import { PostriderError } from '../core/errors.js';
import { type Changes, update } from '../core/task/edits.js';
import type { StoredTask } from '../core/task/task.js';
import type { Board } from './board.js';

/** Refuses unknown blockers, and any that would make the task wait for itself. */
export async function updateTask(
  board: Board,
  id: number,
  changes: Changes,
  by: string,
): Promise<StoredTask> {
  const current = await board.get(id);
  const added = (changes.addBlockers ?? []).filter((blocker) => !current.blockedBy.includes(blocker));
  if (added.length > 0) {
    // Throws now if the rest of the change is wrong.
    update(current, changes, by);
    await board.assertBlockersExist(added);
    await assertNoCycle(board, id, added);
    // Two updates can each close half of a cycle. The later write sees both halves, and is undone.
    await board.change(id, (task) => update(task, { addBlockers: added }, by));
    await assertNoCycle(board, id, added, () =>
      board.change(id, (task) => update(task, { removeBlockers: added }, by)),
    );
  }
  return board.change(id, (task) => update(task, { ...changes, addBlockers: [] }, by));
}

async function assertNoCycle(
  board: Board,
  id: number,
  blockers: number[],
  undo?: () => Promise<unknown>,
): Promise<void> {
  await board.catchUp();
  const cycle = board.index.dependencies.cycleThrough(id, blockers);
  if (!cycle) return;
  await undo?.();
  const shown = cycle.length > 20 ? [...cycle.slice(0, 19), '...', id] : cycle;
  throw new PostriderError(
    'invalid',
    `That would make a cycle: task ${shown.join(', which waits for ').replace(', which', '')}`,
  );
}
