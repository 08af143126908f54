import { PostriderError } from '../core/errors.js';
import type { StoredTask } from '../core/task/task.js';
import { isFinished, type TaskStatus } from '../core/vocabulary.js';
import { Scope, within } from '../platform/async/abort.js';
import { type Board, boardUnreachableError } from './board.js';

interface TaskQuery {
  queue?: string;
  /** Tasks of other queues are left out. */
  among?: string[];
  status?: TaskStatus;
  /** An agent, with all of its runners, or one runner. */
  owner?: string;
}

export async function listTasks(
  board: Board,
  filter: TaskQuery,
  page: { afterId: number; size: number },
): Promise<{ tasks: StoredTask[]; lastId?: number }> {
  await board.catchUp();
  const matches = ({ queue, status, owner }: Pick<StoredTask, 'queue' | 'status' | 'owner'>): boolean =>
    (filter.queue ?? queue) === queue &&
    (filter.among?.includes(queue) ?? true) &&
    (filter.status ?? status) === status &&
    (filter.owner === undefined || `${owner ?? ''}/`.startsWith(`${filter.owner}/`));
  const ids: number[] = [];
  for (const summary of board.index.after(page.afterId)) {
    if (matches(summary) && ids.push(summary.id) > page.size) break;
  }
  const entries = await Promise.all(ids.slice(0, page.size).map((id) => board.read(id)));
  const tasks = entries
    .flatMap((entry) => entry?.task ?? [])
    .filter((task) => !task.removed && matches(task));
  return { tasks, lastId: ids.length > page.size ? ids[page.size - 1] : undefined };
}

type Outcomes = Record<'completed' | 'failed' | 'cancelled' | 'removed' | 'stuck' | 'unfinished', number[]>;

interface WaitRequest {
  /** None: every task, of the queue if one is named. */
  ids: number[];
  queue?: string;
  waitMs: number;
}

/** Waits until none of the tasks can get any further by itself. */
export async function awaitTasks(
  board: Board,
  { ids, queue, waitMs }: WaitRequest,
  signal: AbortSignal,
): Promise<Outcomes> {
  const { index } = board;
  await board.catchUp();
  const unknown = ids.find((id) => id >= index.nextId);
  if (unknown !== undefined) throw new PostriderError('not_found', `There is no task ${unknown}`);

  const inQueue = (): number[] =>
    [...index.after(0)].flatMap((task) =>
      (queue ?? task.queue) === task.queue && !task.spawn ? task.id : [],
    );
  // Some may be pruned or deleted before the end.
  const atFirst = ids.length > 0 ? ids : inQueue();

  function outcomeOf(id: number): keyof Outcomes {
    const task = index.get(id);
    if (!task || (task.removed === 'deleted' && task.status === 'cancelled')) return 'removed';
    if (isFinished(task.status)) return task.status as keyof Outcomes;
    return index.dependencies.stuck().has(id) ? 'stuck' : 'unfinished';
  }
  // Most changes leave the task that was last found unfinished as it is, so the search starts there.
  let at = 0;
  function isOver(): boolean {
    if (ids.length === 0) return !index.canStillFinish(queue);
    for (let checked = 0; checked < ids.length; checked++, at = (at + 1) % ids.length) {
      if (outcomeOf(ids[at] ?? 0) === 'unfinished') return false;
    }
    return true;
  }
  await within(new Scope([signal, board.signal], waitMs), (waiting) => index.changes.until(isOver, waiting));
  signal.throwIfAborted();
  if (board.signal.aborted) throw boardUnreachableError();

  const outcomes: Outcomes = {
    completed: [],
    failed: [],
    cancelled: [],
    removed: [],
    stuck: [],
    unfinished: [],
  };
  for (const id of new Set(ids.length > 0 ? ids : [...atFirst, ...inQueue()]))
    outcomes[outcomeOf(id)].push(id);
  return outcomes;
}
