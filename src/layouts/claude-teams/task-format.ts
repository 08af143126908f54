// A task file. The client knows three statuses, and drops top-level keys that it does not know.
import { z } from 'zod';
import { membersOf, objectText, parseJson } from '../../core/json-text.js';
import { POSTMASTER } from '../../core/names.js';
import type { TaskView } from '../../core/task-view.js';
import { agentOfOwner, assertFitsTask } from '../../core/task.js';
import { validate } from '../../core/validate.js';
import type { Member } from '../layout.js';
import type { ShownTask, TaskFile } from '../task-files.js';
import { aliasOf } from './aliases.js';

const METADATA = 'metadata.';
/** The relay's own key in `metadata`. */
const NOTE = 'postrider';

const idsSchema = z
  .array(z.union([z.string(), z.number()]))
  .default([])
  .transform((ids) => [...new Set(ids.map(Number).filter((id) => Number.isSafeInteger(id) && id > 0))]);
const fileSchema = z.object({
  subject: z.string(),
  description: z.string().default(''),
  activeForm: z.string().nullish(),
  status: z.enum(['pending', 'in_progress', 'completed']),
  owner: z.string().nullish(),
  blocks: idsSchema,
  blockedBy: idsSchema,
  metadata: z.record(z.string(), z.unknown()).nullish(),
});
const noteSchema = z.object({ status: z.enum(['failed', 'cancelled']) });

/** Throws if it is no task. */
export function taskIn(text: string, members: Map<string, Member>): Omit<TaskFile, 'version'> {
  const file = validate(fileSchema, parseJson(text, 'The file'));
  const { description, activeForm, blocks, blockedBy, metadata } = file;
  // 2.1.47 keeps a hidden task for each teammate that runs in the lead's process.
  if (metadata?._internal) return { blocks: [], isPrivate: true };

  const metadataText = metadata ? (new Map(membersOf(text)).get('metadata') ?? '{}') : '{}';
  const extras = Object.fromEntries(
    membersOf(metadataText).flatMap(([key, json]) => (key === NOTE ? [] : [[METADATA + key, json] as const])),
  );
  if (typeof activeForm === 'string') extras.activeForm = JSON.stringify(activeForm);
  assertFitsTask('Its text', description, JSON.stringify(extras));

  const ended = noteSchema.safeParse(metadata?.[NOTE]).data?.status;
  const subject =
    ended && file.subject.startsWith(`[${ended}] `) ? file.subject.slice(ended.length + 3) : file.subject;
  const isParked = file.owner === POSTMASTER;
  const owner = isParked || !file.owner ? undefined : (members.get(file.owner)?.name ?? file.owner);
  const status = ended && isParked && file.status === 'pending' ? ended : file.status;
  return { view: { subject, description, status, owner, blockedBy, extras }, blocks, isPrivate: false };
}

/** A failed or cancelled task must look neither done nor free: it stays pending, is owned by Postrider, and says why. */
export function taskText(
  id: number,
  { view, blocks, reason }: ShownTask,
  members: Map<string, Member>,
): string {
  const { subject, description, status, blockedBy, extras } = view;
  const hasEnded = status === 'failed' || status === 'cancelled';
  const metadata = Object.entries(extras).flatMap(([key, json]) =>
    key.startsWith(METADATA) ? [[key.slice(METADATA.length), json] as const] : [],
  );
  if (hasEnded) metadata.push([NOTE, JSON.stringify({ status, reason })]);
  const fields = {
    id: String(id),
    subject: hasEnded ? `[${status}] ${subject}` : subject,
    description,
    activeForm: extras.activeForm && (JSON.parse(extras.activeForm) as unknown),
    owner: hasEnded ? POSTMASTER : ownerShown(view, members),
    status: hasEnded ? 'pending' : status,
    blocks: blocks.map(String),
    blockedBy: blockedBy.map(String),
  };
  const text = JSON.stringify(fields, null, 2);
  // As text, which keeps its numbers exact.
  return metadata.length === 0 ? text : `${text.slice(0, -2)},\n  "metadata": ${objectText(metadata)}\n}`;
}

function ownerShown({ owner }: TaskView, members: Map<string, Member>): string | undefined {
  return owner !== undefined && owner === agentOfOwner(owner) && members.has(aliasOf(owner))
    ? aliasOf(owner)
    : owner;
}
