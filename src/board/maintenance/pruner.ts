import { HOUR, MINUTE } from '../../core/text/duration.js';
import { hasCode } from '../../core/errors.js';
import { remove } from '../../core/task/edits.js';
import { Loop } from '../../platform/async/loop.js';
import { type JobContext, TaskScan } from './task-scan.js';
import type { TaskSummary } from '../index/task-summary.js';

/** Far longer than a gateway can be behind and still connected, so none mistakes an erased id for a free one. */
const TOMBSTONE_KEEP_MS = HOUR;

/** Replaces old finished tasks with tombstones, and later erases those. */
export function createPruner({ board, session, log }: JobContext): Loop {
  const { index, signal } = board;

  async function run(): Promise<number> {
    const { taskKeepMs } = session.roster().record.limits;
    const scan = new TaskScan(signal);
    for (const task of index.finished.values()) {
      if (signal.aborted) break;
      const keepMs = task.removed ? Math.max(taskKeepMs, TOMBSTONE_KEEP_MS) : taskKeepMs;
      if (Date.now() - task.updatedAtMs < keepMs || isNeeded(task)) continue;
      await scan.attempt(task.id, () => (task.removed ? erase(task) : prune(task)));
    }
    scan.finish();
    return Math.min(taskKeepMs / 4, MINUTE);
  }

  async function prune(task: TaskSummary): Promise<void> {
    try {
      await board.changeAt(task.id, task.revision, (current) => remove(current, 'pruned'));
    } catch (error) {
      // There is no space even for a tombstone, so the task is erased. Other gateways reload the board when
      // they miss it.
      if (!hasCode(error, 'exhausted')) throw error;
      if ((await board.read(task.id))?.revision === task.revision) await erase(task);
    }
  }

  /** The highest id's entry stays: it is how the next id is known. */
  async function erase(task: TaskSummary): Promise<void> {
    if (task.id >= index.nextId - 1) return;
    await session.board.erase(task.id);
    index.erase(task);
  }

  /** A failed dependent may yet be retried, and must then still be blocked. */
  function isNeeded({ id, owesMail, removed }: TaskSummary): boolean {
    const dependents = removed === 'deleted' ? [] : index.dependencies.dependentsOf(id);
    return owesMail || dependents.some(({ status }) => status !== 'completed');
  }

  return new Loop({ job: 'prune finished tasks', log, run });
}
