// What anybody in the team may do to a task. Each rule returns the very same task when the call is a repeat.
import { PostriderError } from '../errors.js';
import { unleased } from './leases.js';
import {
  assertFitsTask,
  assertNoSpawn,
  withAttachmentsToFree,
  withRecallMailOwed,
  withEndingMailOwed,
  type StoredTask,
  type TaskFields,
  withEvent,
  withoutOutputs,
} from './task.js';
import { isFinished } from '../vocabulary.js';

export const MAX_BLOCKERS = 10_000;

export interface Changes extends Partial<Omit<TaskFields, 'blockedBy' | 'data'>> {
  /** Null takes it away. */
  data?: string | null;
  addBlockers?: number[];
  removeBlockers?: number[];
}

export function update(task: StoredTask, changes: Changes, by: string): StoredTask {
  assertNoSpawn(task, 'changed');
  const { addBlockers = [], removeBlockers = [], data = task.data } = changes;
  const dropped = new Set(removeBlockers);
  const fields: TaskFields = {
    queue: changes.queue ?? task.queue,
    subject: changes.subject ?? task.subject,
    description: changes.description ?? task.description,
    data: data ?? undefined,
    priority: changes.priority ?? task.priority,
    maxAttempts: changes.maxAttempts ?? task.maxAttempts,
    runAnyway: changes.runAnyway ?? task.runAnyway,
    blockedBy: [...new Set([...task.blockedBy, ...addBlockers])].filter((id) => !dropped.has(id)),
  };
  const isSame = (key: string): boolean =>
    JSON.stringify(fields[key as keyof TaskFields]) === JSON.stringify(task[key as keyof TaskFields]);
  if (Object.keys(fields).every(isSame)) return task;
  if (task.status === 'completed')
    throw new PostriderError('wrong_state', `Task ${task.id} is completed, and stays as it is`);
  if (fields.blockedBy.length > MAX_BLOCKERS)
    throw new PostriderError('invalid', `A task has at most ${MAX_BLOCKERS} blockers`);
  assertFitsTask('The description with the data', fields.description, fields.data, task.mail?.native?.text);
  const owner = task.status === 'pending' && fields.queue !== task.queue ? undefined : task.owner;
  return withEvent({ ...task, ...fields, owner }, 'task.updated', by);
}

export function cancel(task: StoredTask, by: string): StoredTask {
  if (task.status === 'cancelled') return task;
  if (isFinished(task.status))
    throw new PostriderError('wrong_state', `Task ${task.id} is ${task.status} already`);
  return asCancelled(withEvent(task, 'task.cancelled', by));
}

/** Its errors stay, and its attempts are counted afresh. */
export function retry(task: StoredTask, by: string, retryKey?: string): StoredTask {
  assertNoSpawn(task, 'retried');
  if (retryKey !== undefined && task.retryKey === retryKey) return task;
  if (task.status !== 'failed' && task.status !== 'cancelled') {
    throw new PostriderError(
      'wrong_state',
      `Task ${task.id} is ${task.status}: only a failed or cancelled task is retried`,
    );
  }
  return reopened({ ...task, owner: undefined, retryKey }, by);
}

/** A finished task, pending again. Nobody need be told of its ending any more. */
export function reopened(task: StoredTask, by: string): StoredTask {
  const owed = task.owed.filter(({ about }) => about !== 'ending');
  const afresh = { attempts: 0, result: undefined, exitCode: undefined };
  return withoutOutputs(withEvent({ ...task, ...afresh, owed, status: 'pending' }, 'task.retried', by));
}

export function remove(task: StoredTask, how: NonNullable<StoredTask['removed']>, by?: string): StoredTask {
  if (task.removed === how) return task;
  const noted = withoutOutputs(withAttachmentsToFree(withEvent(task, `task.${how}`, by)));
  const ended = isFinished(task.status) ? noted : asCancelled(noted);
  // Mail that is still owed is written from these.
  const output = ended.owed.some(({ about }) => about === 'ending') ? {} : { result: undefined, errors: [] };
  const mail = ended.mail && { ...ended.mail, native: undefined };
  const emptied = {
    description: '',
    data: undefined,
    extras: undefined,
    code: undefined,
    feedback: undefined,
    creation: undefined,
    blockedBy: [],
  };
  return { ...ended, ...output, ...emptied, mail, removed: how };
}

function asCancelled(task: StoredTask): StoredTask {
  return withEndingMailOwed({
    ...unleased(withRecallMailOwed(task)),
    backoffMs: undefined,
    status: 'cancelled',
  });
}
