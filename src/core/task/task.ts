// A task as the board stores it. leases.ts and edits.ts have the rules by which it changes.
import { z } from 'zod';
import { attachmentsSchema, commitSchema } from '../mail/attachment.js';
import { PostriderError } from '../errors.js';
import { KIB } from '../mail/limits.js';
import { messageIdSchema } from '../mail/message-id.js';
import { contentSchema, prioritySchema } from '../mail/message.js';
import { nameSchema } from '../team/names.js';
import { FORMAT_VERSION } from '../validate.js';
import { TASK_EVENTS, TASK_STATUSES, type TaskEventType } from '../vocabulary.js';
import { filesOf, type StoredCode, storedCodeSchema, storedOutputsSchema } from './code.js';
import { spawnSchema } from './spawn.js';

export const DEFAULT_ATTEMPTS = 3;
/** Only for a task that has had what version 1 lacks, so that an older gateway neither hands it out nor strips it. */
export const TASK_VERSION = 2;
const EVENTS_KEPT = 32;

export const subjectSchema = z
  .string()
  .trim()
  .min(1, 'is missing')
  .max(1000)
  .regex(/^[^\r\n]*$/, 'must be one line: put the rest in the description');

const leaseSchema = z.object({
  /** Random, so that no lease of a wiped board fits a task of the new one. */
  secret: z.string(),
  ttlMs: z.int().positive(),
  claimKey: z.string().optional(),
  /** The hash of the token that claimed it. The lease ends when that token is revoked or expires. */
  credential: z.string().optional(),
  /** For a claim made in a tool's own task files: the host whose relay renews it. */
  keeper: z.string().optional(),
});
export type Lease = z.infer<typeof leaseSchema>;

const eventSchema = z.object({
  /** Counts the task's events, from 1. */
  number: z.int().positive(),
  type: z.enum(TASK_EVENTS),
  by: z.string().optional(),
  /** Unset until it is stored. */
  at: z.iso.datetime().optional(),
  /** The board's revision that brought it. Only the next write can know that, so until then it is the entry's own. */
  revision: z.int().optional(),
});
export type StoredTaskEvent = z.infer<typeof eventSchema>;

const questionSchema = z.object({ id: messageIdSchema, to: nameSchema, body: z.string() });
export type Question = z.infer<typeof questionSchema>;

const owedSchema = z.object({
  about: z.enum(['ending', 'recall', 'attachments', 'files']),
  to: nameSchema,
  event: z.int(),
  /** For `files`: the uploads that the task no longer needs. */
  files: z.object({ ids: z.array(z.string()), holdName: z.string() }).optional(),
});
export type OwedMail = z.infer<typeof owedSchema>;

export const taskSchema = z.object({
  version: z.literal([FORMAT_VERSION, TASK_VERSION]),
  id: z.int().positive(),
  /** Empty for none: no runner or pool takes it. */
  queue: nameSchema.or(z.literal('')),
  subject: z.string(),
  description: z.string(),
  /** JSON text. */
  data: z.string().optional(),
  priority: prioritySchema,
  maxAttempts: z.int().positive(),
  blockedBy: z.array(z.int()).default([]),
  /** Any ending of a blocker frees it. */
  runAnyway: z.boolean().default(false),
  createdBy: nameSchema,
  /** Hashes of the creator's idempotency key and of what it asked for. */
  creation: z.object({ key: z.string(), digest: z.string() }).optional(),
  /** The message that it was made from. */
  mail: z
    .object({ id: messageIdSchema, to: nameSchema, origin: z.string(), native: contentSchema.shape.native })
    .optional(),
  /** Kept on the hub until the task is completed or removed. */
  attachments: attachmentsSchema.optional(),
  /** Tells its hold on those from that of another task with the same uploads. Unset for a task made from mail. */
  holdName: z.string().optional(),
  commit: commitSchema.optional(),
  /** Its packs are kept as long as its attachments. */
  code: storedCodeSchema.optional(),
  /** Set if it stands for a spawned agent, which is then its owner. Only that agent's host may claim it. */
  spawn: spawnSchema.optional(),
  /** Set for a task from a tool's own task files: who is told how it ends. */
  reportTo: nameSchema.optional(),
  /** Its creator is told how it ends, whoever moves it and wherever it is done. */
  mailEnding: z.boolean().optional(),
  /** What only a tool's task files hold, as JSON text by key. */
  extras: z.record(z.string(), z.string()).optional(),
  createdAt: z.iso.datetime(),
  updatedAt: z.iso.datetime(),
  status: z.enum(TASK_STATUSES),
  /** On a pending task: to whom it is assigned. */
  owner: z.string().optional(),
  /** The fence of a claim that was made in a task file and named nobody. Its owner is a guess, which no file shows. */
  unnamedAt: z.int().optional(),
  attempts: z.int().nonnegative(),
  fence: z.int().nonnegative(),
  result: z.string().optional(),
  exitCode: z.int().optional(),
  /** Of the last attempt. Kept until the next claim, or until the task is removed. */
  outputs: storedOutputsSchema.optional(),
  errors: z.array(z.object({ attempt: z.int(), owner: z.string(), reason: z.string() })),
  /** Why the gate last refused to let it be completed. */
  feedback: z.string().optional(),
  /** Set exactly while the task is in progress or waiting. */
  lease: leaseSchema.optional(),
  /** Not empty exactly while it is waiting. */
  questions: z.array(questionSchema).default([]),
  /** Lets the last holder repeat its call after a lost reply. */
  lastEnding: z.object({ secret: z.string(), how: z.enum(['completed', 'failed', 'released']) }).optional(),
  /** Likewise for the last retry. */
  retryKey: z.string().optional(),
  /** How long a pending task waits before it is offered again. */
  backoffMs: z.int().positive().optional(),
  /** Written with the change that calls for it, and cleared once it is on the hub, so no crash loses it. */
  owed: z.array(owedSchema).default([]),
  /** The latest events. In the entry itself, so that a watcher that skips a revision misses none. */
  history: z.array(eventSchema).default([]),
  /** What is left of a removed task keeps its id from being used again. */
  removed: z.enum(['deleted', 'pruned']).optional(),
});
export type StoredTask = z.infer<typeof taskSchema>;

export type TaskFields = Pick<
  StoredTask,
  'queue' | 'subject' | 'description' | 'data' | 'priority' | 'maxAttempts' | 'blockedBy' | 'runAnyway'
>;
export type TaskDraft = TaskFields &
  Pick<
    StoredTask,
    | 'createdBy'
    | 'creation'
    | 'mail'
    | 'reportTo'
    | 'mailEnding'
    | 'extras'
    | 'attachments'
    | 'holdName'
    | 'commit'
    | 'code'
    | 'spawn'
  >;

/** A task is one record, so what counts is the size of its texts as JSON. */
export function assertFitsTask(what: string, ...texts: (string | undefined)[]): void {
  if (Buffer.byteLength(JSON.stringify(texts.map((text) => text ?? ''))) <= 512 * KIB + 3 * texts.length + 1)
    return;
  throw new PostriderError(
    'invalid',
    `${what} is over a task's limit of 512 KiB: send a large text as a message to an agent, and refer to it`,
  );
}

const versionFor = ({
  version = FORMAT_VERSION,
  code,
  outputs,
  spawn,
}: Partial<StoredTask>): StoredTask['version'] => ((code ?? outputs ?? spawn) ? TASK_VERSION : version);

export function create(id: number, fields: TaskDraft, now: string): StoredTask {
  const start = { status: 'pending', attempts: 0, fence: 0, createdAt: now, updatedAt: now } as const;
  const history: StoredTaskEvent[] = [{ number: 1, type: 'task.created', by: fields.createdBy, at: now }];
  return {
    version: versionFor(fields),
    id,
    ...fields,
    ...start,
    errors: [],
    questions: [],
    owed: [],
    history,
  };
}

/** An entry that only keeps an id from being used. */
export function unusedId(id: number, createdBy: string, now: string): StoredTask {
  const fields = {
    queue: '',
    subject: '',
    description: '',
    priority: 0,
    maxAttempts: 1,
    blockedBy: [],
    runAnyway: false,
  };
  return {
    ...create(id, { ...fields, createdBy }, now),
    status: 'cancelled',
    removed: 'deleted',
    history: [],
  };
}

export const lastEventOf = ({ history }: StoredTask): number => history.at(-1)?.number ?? 0;

export function withEvent(task: StoredTask, type: TaskEventType, by: string | undefined): StoredTask {
  const event = { number: lastEventOf(task) + 1, type, by };
  return { ...task, history: [...task.history, event].slice(-EVENTS_KEPT) };
}

/** A changed task, ready to be stored over the revision that it was made from. */
export function stamped(task: StoredTask, overRevision: number, now: string): StoredTask {
  const history = task.history.map((event) =>
    event.at ? { ...event, revision: event.revision ?? overRevision } : { ...event, at: now },
  );
  return { ...task, version: versionFor(task), history, updatedAt: now };
}

/** Notes what the task's latest event calls for. */
function owing(task: StoredTask, about: OwedMail['about'], recipients: Iterable<string>): StoredTask {
  const owed = [...recipients].map((to) => ({ about, to, event: lastEventOf(task) }));
  return { ...task, owed: [...task.owed, ...owed] };
}

/** Call once the ending's event has been added. What was done in task files, those files tell by themselves. */
export function withEndingMailOwed(task: StoredTask, { isInFiles = false } = {}): StoredTask {
  const { mail, reportTo, mailEnding, createdBy, status, history } = task;
  const reported = reportTo && !isInFiles ? [reportTo, ...(status === 'completed' ? [] : [createdBy])] : [];
  if (mailEnding) reported.push(createdBy);
  const doer = status === 'cancelled' ? history.at(-1)?.by : undefined;
  const told = new Set([...(mail ? [createdBy] : []), ...reported.filter((agent) => agent !== doer)]);
  return owing(task, 'ending', told);
}

/** Call once the event that ends its lease has been added. A runner watches its tasks; any other holder is told by mail. */
export function withRecallMailOwed(task: StoredTask): StoredTask {
  const { lease, owner = '', history } = task;
  if (!lease || task.spawn || owner !== agentOfOwner(owner) || owner === history.at(-1)?.by) return task;
  return owing(task, 'recall', [owner]);
}

/** Call once the event has been added after which nobody needs them. */
export function withAttachmentsToFree(task: StoredTask): StoredTask {
  const { attachments, code, createdBy } = task;
  return withFilesToFree(attachments ? owing(task, 'attachments', [createdBy]) : task, code?.packs, code);
}

/** Call once the event has been added that makes them obsolete. */
export function withoutOutputs({ outputs, ...task }: StoredTask): StoredTask {
  return withFilesToFree(task, outputs && filesOf(outputs), outputs);
}

/** Call once the event has been added that brings them. With none, the task keeps what it has. */
export function withOutputs(task: StoredTask, outputs: StoredTask['outputs']): StoredTask {
  return outputs ? { ...withoutOutputs(task), outputs } : task;
}

/** Throws for a spawned agent's task. */
export function assertNoSpawn({ id, spawn }: StoredTask, what: string): void {
  if (!spawn) return;
  const text = `Task ${id} stands for the spawned agent ${spawn.name}, and cannot be ${what}. See "postrider spawn" and "postrider stop"`;
  throw new PostriderError('wrong_state', text);
}

/** Call once the event has been added that replaces its code. */
export function withCode(task: StoredTask, code: StoredCode): StoredTask {
  return { ...withFilesToFree(task, task.code?.packs, task.code), code };
}

function withFilesToFree(
  task: StoredTask,
  uploads?: { id: string }[],
  holder?: { holdName: string },
): StoredTask {
  if (!uploads || !holder) return task;
  const files = { ids: uploads.map(({ id }) => id), holdName: holder.holdName };
  const owed: OwedMail = { about: 'files', to: task.createdBy, event: lastEventOf(task), files };
  return { ...task, owed: [...task.owed, owed] };
}

/** Several runners share one agent's name, and each is an owner of its own. */
export const ownerName = (agent: string, instance?: string): string =>
  instance ? `${agent}/${instance}` : agent;
export const agentOfOwner = (owner: string): string => owner.split('/', 1)[0] ?? owner;
