// The lines of pi-crew's logs, in the tool's real dialect and in the one that its documentation describes.
import { z } from 'zod';
import { membersOf, objectText } from '../../core/text/json-text.js';
import { validate } from '../../core/validate.js';
import {
  knownAs,
  withKnownKeysText,
  withKnownNames,
  writtenPrioritySchema,
} from '../../core/mail/written-fields.js';
import { objectIn } from './files/rows.js';
import type { Log } from './files/run-folder.js';

export const LAYOUT_NAME = 'pi-crew';
export const LEADER = 'leader';

export type Dialect = 'real' | 'described';
export const STATUSES = ['queued', 'delivered', 'acknowledged', 'rejected'] as const;
/** The described dialect calls `queued` pending, and alone has `rejected`. */
export type Status = (typeof STATUSES)[number];

export function statusIn(value: unknown): Status | undefined {
  const word = typeof value === 'string' ? knownAs(value.trim(), [...STATUSES, 'pending']) : undefined;
  return word === 'pending' ? 'queued' : word;
}

export function isFurther(status: Status, than: Status | undefined): boolean {
  return than === undefined || Math.min(STATUSES.indexOf(status), 2) > STATUSES.indexOf(than);
}

export function priorityWord(priority: number, dialect: Dialect): string {
  if (priority >= 25) return priority < 75 ? 'normal' : 'low';
  return dialect === 'real' ? 'urgent' : 'high';
}

const KEYS = [
  ...['id', 'runId', 'direction', 'from', 'to', 'body', 'createdAt', 'sentAt', 'deliveredAt', 'status'],
  ...['priority', 'kind', 'taskId', 'deliveryMode', 'questionId', 'data', 'acknowledgedAt', 'replyTo'],
  ...['replyFrom', 'replyDeadline', 'repliedAt', 'replyContent'],
  ...['type', 'message', 'ts', 'agentId', 'operation'],
];

export const lineIdSchema = z.string().min(1).max(256);
const optionalText = z.string().optional().catch(undefined);
const mailSchema = z.object({
  id: lineIdSchema,
  from: z.string(),
  to: z.string().nullish(),
  body: z.string(),
  priority: writtenPrioritySchema.nullish(),
  data: z.record(z.string(), z.unknown()).optional().catch(undefined),
  createdAt: optionalText,
  sentAt: optionalText,
  deliveredAt: optionalText,
  kind: optionalText,
  questionId: optionalText,
  replyTo: optionalText,
  repliedAt: optionalText,
  replyContent: optionalText,
  taskId: optionalText,
});
const steerSchema = z.object({ id: lineIdSchema.optional(), message: z.string(), ts: optionalText });
const controlSchema = z.object({
  id: lineIdSchema,
  operation: z.string(),
  message: z.string().default(''),
  createdAt: optionalText,
});

export interface Line extends Partial<Omit<z.infer<typeof mailSchema>, 'body' | 'createdAt' | 'sentAt'>> {
  /** As it was written, unless the tool could not have read that. */
  text: string;
  body: string;
  time?: string;
  /** Set for mailbox lines. */
  dialect?: Dialect;
  status?: Status;
}

/** The line with these fields set, and its known keys in their own case. No number is rounded. */
export function withFields(text: string, fields: Record<string, unknown>): string {
  const members = new Map(withKnownNames(membersOf(text), KEYS, 'It'));
  for (const [key, value] of Object.entries(fields))
    if (value !== undefined) members.set(key, JSON.stringify(value));
  return objectText(members);
}

/** Without the members that only say what a message has fields for. */
export function dataTextOf({ text }: Line, said: Record<string, string | undefined>): string | undefined {
  const data = membersOf(text).find(([key, value]) => key === 'data' && value !== 'null')?.[1];
  if (!data?.startsWith('{')) return data;
  const rest = membersOf(data).filter(
    ([key, value]) => value.replace('-', '_') !== JSON.stringify(said[key]?.replace('-', '_')),
  );
  return rest.length > 0 ? objectText(rest) : undefined;
}

export function readLine(row: string, holds: Log['holds']): Line {
  const { text: written, value } = objectIn(row);
  // A line that JSON.stringify could have written has no key twice, and needs no closer look.
  const isClean =
    JSON.stringify(value) === written &&
    Object.keys(value).every((key) => (knownAs(key, KEYS) ?? key) === key);
  const text = isClean ? written : withKnownKeysText(written.replace(/[\r\n]/g, ' '), KEYS, 'It');
  const fields = (text === written ? value : JSON.parse(text)) as Record<string, unknown>;
  if (holds === 'mail') return mailLine(text, fields);
  if (holds === 'steers') {
    const { id, message, ts } = validate(steerSchema, fields);
    return { text, id, body: message, time: ts, kind: 'steer' };
  }
  const { id, message, operation, createdAt } = validate(controlSchema, fields);
  return { text, id, body: message, time: createdAt, kind: operation };
}

function mailLine(text: string, fields: Record<string, unknown>): Line {
  const { createdAt, sentAt, ...line } = validate(mailSchema, fields);
  const dialect =
    sentAt === undefined && (createdAt !== undefined || fields.status === 'queued') ? 'real' : 'described';
  const word = typeof line.priority === 'number' ? priorityWord(line.priority, dialect) : undefined;
  const [kind, direction, status] = [line.kind, fields.direction, fields.status].map((value) =>
    typeof value === 'string' ? value.trim().toLowerCase() : undefined,
  );
  // The tool knows these words in one spelling only.
  const respelt = Object.entries({ priority: word, kind, direction, status }).filter(
    ([key, value]) => value !== undefined && value !== fields[key],
  );
  return {
    ...line,
    text: respelt.length > 0 ? withFields(text, Object.fromEntries(respelt)) : text,
    time: createdAt ?? sentAt,
    dialect,
    kind,
    status: statusIn(status) ?? 'queued',
  };
}

/** `<runId>:<taskId>` names that task. */
export const nameIn = (address: string, run: string): string =>
  (address.startsWith(`${run}:`) ? address.slice(run.length + 1) : address).trim();

/** A string field of the line, which the described dialect can hold only in its data. */
export function fieldOf(line: Line, key: 'kind' | 'replyTo' | 'questionId' | 'taskId'): string | undefined {
  const value = line[key] ?? line.data?.[key];
  return typeof value === 'string' ? value : undefined;
}
