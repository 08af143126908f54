// A task file. The client knows three statuses, and drops top-level keys that it does not know when it rewrites one.
import { z } from 'zod';
import { membersOf, objectText, parseJson, wellFormedJson } from '../../../core/text/json-text.js';
import { POSTMASTER } from '../../../core/team/names.js';
import type { TaskView } from '../../../core/task/task-view.js';
import { agentOfOwner, assertFitsTask } from '../../../core/task/task.js';
import { validate } from '../../../core/validate.js';
import {
  knownAs,
  withKnownNames,
  writtenList,
  writtenNames,
  writtenObject,
  writtenWord,
} from '../../../core/mail/written-fields.js';
import type { Member } from '../../port/mount-context.js';
import type { ShownTask, TaskFile } from '../../port/task-files.js';
import { aliasOf } from '../aliases.js';

const METADATA = 'metadata.';
/** Before any other top-level key, among a task's extras. */
const FURTHER = 'further.';
/** The relay's own key in `metadata`. */
const NOTE = 'postrider';

const ID_RULE = "must be a task's number";
const idSchema = z.preprocess(
  (id) => (typeof id === 'string' && /^#?\d+$/.test(id) ? Number(id.replace('#', '')) : id),
  z.int(ID_RULE).positive(ID_RULE),
);
const idsSchema = writtenList(writtenNames(z.array(idSchema)))
  .nullish()
  .transform((ids) => [...new Set(ids)]);
const fileSchema = z.object({
  subject: z.string(),
  description: z
    .string()
    .nullish()
    .transform((text) => text ?? ''),
  activeForm: z.string().nullish(),
  status: writtenWord(['pending', 'in_progress', 'completed']),
  owner: z.string().trim().nullish(),
  blocks: idsSchema,
  blockedBy: idsSchema,
  metadata: z.record(z.string(), z.unknown()).nullish(),
});
/** `id` is never read: the file's name gives it. */
const KEYS = ['id', ...Object.keys(fileSchema.shape)];
const noteSchema = z.object({ status: z.enum(['failed', 'cancelled']) });

/** Throws if it is no task. */
export function taskIn(text: string, members: Map<string, Member>): Omit<TaskFile, 'version'> {
  const file = validate(writtenObject(fileSchema), parseJson(text, 'The file'));
  const { description, activeForm, blocks, blockedBy, metadata } = file;
  // 2.1.47 keeps a hidden task for each teammate that runs in the lead's process.
  if (metadata?._internal) return { blocks: [], isPrivate: true };

  const written = new Map(withKnownNames(membersOf(text), KEYS, 'The file'));
  const metadataText = metadata ? (written.get('metadata') ?? '{}') : '{}';
  const extras = Object.fromEntries(
    membersOf(metadataText).flatMap(([key, json]) => (key === NOTE ? [] : [[METADATA + key, json] as const])),
  );
  for (const [key, json] of written) if (!KEYS.includes(key)) extras[FURTHER + key] = json;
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
  const extrasUnder = (prefix: string): (readonly [string, string])[] =>
    Object.entries(extras).flatMap(([key, json]) =>
      key.startsWith(prefix) ? [[key.slice(prefix.length), json] as const] : [],
    );
  const metadata = extrasUnder(METADATA);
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
  // As text, which keeps their numbers exact.
  const more = extrasUnder(FURTHER).filter(([key]) => !knownAs(key, KEYS));
  if (metadata.length > 0) more.unshift(['metadata', objectText(metadata)]);
  const rest = more.map(([key, json]) => `,\n  ${JSON.stringify(key)}: ${json}`).join('');
  return wellFormedJson(`${text.slice(0, -2)}${rest}\n}`);
}

function ownerShown({ owner }: TaskView, members: Map<string, Member>): string | undefined {
  return owner !== undefined && owner === agentOfOwner(owner) && members.has(aliasOf(owner))
    ? aliasOf(owner)
    : owner;
}
