// A task and the rules by which it changes. No rule reads a clock: the board says when a lease has expired.
import { z } from 'zod';
import { backoffMs, formatDuration, MINUTE, SECOND } from './duration.js';
import { PostriderError } from './errors.js';
import { prioritySchema } from './message.js';
import { nameSchema } from './names.js';
import { FORMAT_VERSION } from './validate.js';
import { TASK_STATUSES } from './vocabulary.js';

const LONGEST_REASON = 4096;

const leaseSchema = z.object({
  /** Random, so that no lease of a wiped board fits a task of the new one. */
  secret: z.string(),
  ttlMs: z.int().positive(),
  claimKey: z.string().optional(),
});
export type Lease = z.infer<typeof leaseSchema>;

const endingSchema = z.enum(['completed', 'failed', 'released']);
type Ending = z.infer<typeof endingSchema>;

export const taskSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  id: z.int().positive(),
  queue: nameSchema,
  subject: z.string(),
  description: z.string(),
  /** JSON text. */
  data: z.string().optional(),
  priority: prioritySchema,
  maxAttempts: z.int().positive(),
  createdBy: nameSchema,
  /** Hashes of the creator's idempotency key and of what it asked for. */
  creation: z.object({ key: z.string(), digest: z.string() }).optional(),
  createdAt: z.iso.datetime(),
  updatedAt: z.iso.datetime(),
  status: z.enum(TASK_STATUSES),
  owner: z.string().optional(),
  attempts: z.int().nonnegative(),
  fence: z.int().nonnegative(),
  result: z.string().optional(),
  errors: z.array(z.object({ attempt: z.int(), owner: z.string(), reason: z.string() })),
  /** Set exactly while the task is in progress. */
  lease: leaseSchema.optional(),
  /** Lets the last holder repeat its call after a lost reply. */
  lastEnding: z.object({ secret: z.string(), how: endingSchema }).optional(),
  /** How long a pending task rests before it is offered again. */
  backoffMs: z.int().positive().optional(),
});
export type Task = z.infer<typeof taskSchema>;

export type NewTask = Pick<
  Task,
  'queue' | 'subject' | 'description' | 'data' | 'priority' | 'maxAttempts' | 'createdBy' | 'creation'
>;

export function create(id: number, fields: NewTask, now: string): Task {
  const start = { status: 'pending', attempts: 0, fence: 0, createdAt: now, updatedAt: now } as const;
  return { version: FORMAT_VERSION, id, ...fields, ...start, errors: [] };
}

export function claim(task: Task, owner: string, lease: Lease): Task {
  if (task.status !== 'pending') throw new PostriderError('wrong_state', `Task ${task.id} is not pending`);
  const counts = { attempts: task.attempts + 1, fence: task.fence + 1 };
  return { ...task, ...counts, status: 'in_progress', owner, lease, backoffMs: undefined };
}

export function renew(task: Task, secret: string, ttlMs?: number): Task {
  const lease = currentLease(task, secret);
  return { ...task, lease: { ...lease, ttlMs: ttlMs ?? lease.ttlMs } };
}

// Each ending returns the very same task when the call is a repeat.

export function complete(task: Task, secret: string, result: string): Task {
  if (hasEnded(task, secret, 'completed') && task.result === result) return task;
  return { ...end(task, secret, 'completed'), status: 'completed', result };
}

export function fail(task: Task, secret: string, reason: string): Task {
  return hasEnded(task, secret, 'failed') ? task : spendAttempt(end(task, secret, 'failed'), reason);
}

export function release(task: Task, secret: string): Task {
  if (hasEnded(task, secret, 'released')) return task;
  return {
    ...end(task, secret, 'released'),
    status: 'pending',
    owner: undefined,
    attempts: task.attempts - 1,
  };
}

export function expire(task: Task): Task {
  if (!task.lease) return task;
  const reason = `The lease expired: it was not renewed within ${formatDuration(task.lease.ttlMs)}`;
  return spendAttempt({ ...task, lease: undefined }, reason);
}

function spendAttempt(task: Task, reason: string): Task {
  const error = {
    attempt: task.attempts,
    owner: task.owner ?? '',
    reason: reason.slice(0, LONGEST_REASON).toWellFormed(),
  };
  const errors = [...task.errors, error];
  if (task.attempts >= task.maxAttempts) return { ...task, errors, status: 'failed' };
  const rest = backoffMs(task.attempts, SECOND, 5 * MINUTE);
  return { ...task, errors, status: 'pending', owner: undefined, backoffMs: rest };
}

function hasEnded(task: Task, secret: string, how: Ending): boolean {
  return task.lastEnding?.secret === secret && task.lastEnding.how === how;
}

function end(task: Task, secret: string, how: Ending): Task {
  currentLease(task, secret);
  return { ...task, lease: undefined, lastEnding: { secret, how } };
}

function currentLease(task: Task, secret: string): Lease {
  if (task.lease?.secret === secret) return task.lease;
  const now = task.lease
    ? `${task.owner ?? 'somebody'} holds it under another lease`
    : `it is ${task.status}`;
  throw new PostriderError('lease_lost', `That lease on task ${task.id} is not current: ${now}`);
}
