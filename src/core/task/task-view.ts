// A task as a tool's own task files can hold it, and what passes between a relay and a gateway to keep those in line.
import { z } from 'zod';
import { isJson } from '../text/json-text.js';
import { nameSchema } from '../team/names.js';
import { lastEventOf, type StoredTask } from './task.js';
import { shortened } from '../text/text.js';
import { codeSchema } from './code.js';

const viewSchema = z.object({
  subject: z.string(),
  description: z.string(),
  status: z.enum(['pending', 'in_progress', 'completed', 'failed', 'cancelled']),
  /** A pending task in a queue has the queue's name here. */
  owner: z.string().optional(),
  blockedBy: z.array(z.int()),
  /** Each value is JSON text, and goes into a file as it is. */
  extras: z.record(z.string(), z.string().refine(isJson, 'is not JSON')),
});
export type TaskView = z.infer<typeof viewSchema>;

export const boardTaskSchema = z.object({
  id: z.int(),
  /** Its creation time, which tells it from a task of the same id on a board that was wiped. */
  born: z.string(),
  /** Rises with each change. */
  event: z.int(),
  queue: z.string(),
  /** Unset once it is removed. */
  view: viewSchema.optional(),
  /** Why it failed. */
  reason: z.string().optional(),
});
export type BoardTask = z.infer<typeof boardTaskSchema>;

const target = { id: z.int().positive(), born: z.string(), by: nameSchema };
export const fileEditSchema = z.discriminatedUnion('type', [
  /** With no view, it only keeps the id from being used. Its state and blockers follow as a change. */
  z.object({
    type: z.literal('create'),
    wantedId: z.int().positive(),
    key: z.string(),
    by: nameSchema,
    view: viewSchema.optional(),
  }),
  z.object({ type: z.literal('change'), ...target, base: viewSchema, edited: viewSchema }),
  /** A change that gives the task to a queue, with code. An older gateway refuses it, and never drops the code. */
  z.object({ type: z.literal('offer'), ...target, base: viewSchema, edited: viewSchema, code: codeSchema }),
  z.object({ type: z.literal('delete'), ...target, base: viewSchema }),
]);
export type FileEdit = z.infer<typeof fileEditSchema>;

export const editOutcomeSchema = z.object({
  task: boardTaskSchema.optional(),
  /** What was not applied, and why, in words for the author. */
  refusals: z.array(z.string()),
});
export type EditOutcome = z.infer<typeof editOutcomeSchema>;

export const hasGuessedOwner = ({ status, fence, unnamedAt }: StoredTask): boolean =>
  status !== 'pending' && unnamedAt === fence;

/** An extra that task files keep. After a wipe, relays of any release bring it back, and none brings the code. */
const CODE_MARK = 'metadata.postriderHasCode';

export const hasLostCode = ({ code, extras }: StoredTask): boolean =>
  !code && extras?.[CODE_MARK] !== undefined;

/** As task files show it. */
export function viewOf(task: StoredTask): TaskView {
  return hasGuessedOwner(task) ? { ...withOwner(task), owner: undefined } : withOwner(task);
}

/** With the owner that the board has, even if that is a guess. */
export function withOwner(task: StoredTask): TaskView {
  const { subject, description, status, owner, queue, blockedBy, extras = {} } = task;
  const texts = {
    subject,
    description,
    blockedBy,
    extras: task.code ? { ...extras, [CODE_MARK]: 'true' } : extras,
  };
  if (status === 'failed' || status === 'cancelled') return { ...texts, status };
  if (status === 'pending') return { ...texts, status, owner: owner ?? (queue || undefined) };
  return { ...texts, status: status === 'waiting' ? 'in_progress' : status, owner };
}

export function boardTaskOf(task: StoredTask): BoardTask {
  const { id, createdAt: born, queue, removed, status, errors } = task;
  const reason = status === 'failed' ? shortened(errors.at(-1)?.reason ?? '', 500) : undefined;
  // A tool's agents would take a spawned agent's task for work.
  return {
    id,
    born,
    event: lastEventOf(task),
    queue,
    view: (removed ?? task.spawn) ? undefined : viewOf(task),
    reason,
  };
}

export const isSameIds = (a: number[], b: number[]): boolean =>
  a.length === b.length && (a.length === 0 || String(a.toSorted()) === String(b.toSorted()));

export function isSameView(a: TaskView | undefined, b: TaskView | undefined): boolean {
  if (a === b || !a || !b) return a === b;
  const keys = Object.keys(a.extras);
  return (
    a.subject === b.subject &&
    a.description === b.description &&
    a.status === b.status &&
    a.owner === b.owner &&
    isSameIds(a.blockedBy, b.blockedBy) &&
    keys.length === Object.keys(b.extras).length &&
    keys.every((key) => a.extras[key] === b.extras[key])
  );
}

/** A view as it is when its task has just been created. */
export const asCreated = (view: TaskView): TaskView => ({
  ...view,
  status: 'pending',
  owner: undefined,
  blockedBy: [],
});

export const asSubject = (text: string): string =>
  shortened(text.replace(/\s*[\r\n]\s*/g, ' ').trim(), 1000) || '(no subject)';
