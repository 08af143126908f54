import { hasCode } from '../core/errors.js';
import { release } from '../core/task/leases.js';
import { type StoredTask, withEvent } from '../core/task/task.js';
import type { Board } from './board.js';

/** Does nothing if that lease has ended meanwhile. */
export async function releaseLease(board: Board, { id, lease }: StoredTask): Promise<void> {
  try {
    await board.changeEvenIfRemoved(id, (task) => release(task, lease?.secret ?? ''));
  } catch (error) {
    if (!hasCode(error, 'lease_lost')) throw error;
  }
}

/** Releases what an agent holds, or has been assigned, once it has shut down. Its runners' tasks stay theirs. */
export async function releaseTasksOf(
  board: Board,
  agent: string,
  { isAskedByRelay = false } = {},
): Promise<void> {
  await board.catchUp();
  for (const { id, owner, status, renewingHost, spawn } of [...board.index.after(0)]) {
    if (owner !== agent || spawn || board.index.finished.has(id)) continue;
    // Its relay may be about to report that the task is completed.
    if ((renewingHost || status === 'pending') && !isAskedByRelay) continue;
    if (status === 'pending') {
      await unassign(board, id, agent);
      continue;
    }
    const task = (await board.read(id))?.task;
    if (task?.owner === agent) await releaseLease(board, task);
  }
}

/** Does nothing unless the task is still pending and assigned to that agent. */
export async function unassign(board: Board, id: number, agent: string): Promise<void> {
  await board.changeEvenIfRemoved(id, (task) =>
    task.status === 'pending' && task.owner === agent
      ? withEvent({ ...task, owner: undefined }, 'task.released', agent)
      : task,
  );
}
