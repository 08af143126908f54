import type { StoredTask } from '../../core/task/task.js';

/** What the index keeps of a task. The rest stays in the store. */
export interface TaskSummary extends Pick<
  StoredTask,
  'id' | 'queue' | 'status' | 'owner' | 'priority' | 'blockedBy' | 'runAnyway' | 'removed' | 'spawn'
> {
  revision: number;
  bytes: number;
  updatedAtMs: number;
  /** The owner, while it has a lease. A spawned agent does not hold the task that stands for it. */
  holder: string | undefined;
  /** The host whose relay renews the lease, for a claim made in a task file. */
  renewingHost: string | undefined;
  credential: string | undefined;
  claimKey: string | undefined;
  creationKey: string | undefined;
  hasCode: boolean;
  owesMail: boolean;
  questionIds: string[];
  isBackingOff: boolean;
  claimable: boolean;
  timer: NodeJS.Timeout | undefined;
}

export function summaryOf(
  task: StoredTask,
  { revision, bytes }: Pick<TaskSummary, 'revision' | 'bytes'>,
): TaskSummary {
  const { id, queue, status, owner, priority, blockedBy, runAnyway, removed, lease, spawn } = task;
  return {
    id,
    queue,
    status,
    owner,
    priority,
    blockedBy,
    runAnyway,
    removed,
    spawn,
    revision,
    bytes,
    updatedAtMs: Date.parse(task.updatedAt),
    holder: spawn ? undefined : lease && owner,
    renewingHost: lease?.keeper,
    credential: lease?.credential,
    claimKey: lease?.claimKey,
    creationKey: task.creation?.key,
    hasCode: task.code !== undefined,
    owesMail: task.owed.length > 0,
    questionIds: task.questions.map((question) => question.id),
    isBackingOff: task.backoffMs !== undefined,
    claimable: false,
    timer: undefined,
  };
}

/** Sets of ids under keys. */
export class IdSets<Key> {
  readonly #sets = new Map<Key, Set<number>>();

  get(key: Key): number[] {
    return [...(this.#sets.get(key) ?? [])];
  }

  count(key: Key): number {
    return this.#sets.get(key)?.size ?? 0;
  }

  set(key: Key | undefined, id: number, isMember: boolean): void {
    if (key === undefined) return;
    const set = this.#sets.get(key) ?? new Set();
    if (isMember) set.add(id);
    else set.delete(id);
    if (set.size > 0) this.#sets.set(key, set);
    else this.#sets.delete(key);
  }
}
