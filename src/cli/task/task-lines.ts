// The file of `task add --jsonl`.
import { z } from 'zod';
import type { NewTask } from '../../client/task-types.js';
import { PostriderError } from '../../core/errors.js';
import { membersOf, parseJson } from '../../core/json-text.js';
import { prioritySchema } from '../../core/message.js';
import { subjectSchema } from '../../core/task.js';
import { quoted } from '../../core/text.js';
import { validate } from '../../core/validate.js';

const lineSchema = z.strictObject({
  id: z.string().min(1).max(256).nullish(),
  subject: subjectSchema,
  queue: z.string().nullish(),
  description: z.string().nullish(),
  data: z.unknown().optional(),
  priority: prioritySchema.nullish(),
  maxAttempts: z.int().min(1).max(100).nullish(),
  blockedBy: z
    .array(z.union([z.int().positive(), z.string()], "must be a task's number, or an earlier line's id"))
    .nullish(),
  runAnyway: z.boolean().nullish(),
});

export interface TaskLine {
  /** For errors. */
  place: string;
  task: Omit<NewTask, 'blockedBy'>;
  /** A text is the idempotency key of an earlier line. */
  blockedBy: (number | string)[];
}

/** Checks every line, so that a mistake in the last one stops the first from being added. */
export function taskLinesIn(text: string, file: string): TaskLine[] {
  const keys = new Set<string>();
  return text.split('\n').flatMap((json, index) => {
    if (json.trim() === '') return [];
    const place = `${file}, line ${index + 1}`;
    const { id, blockedBy, ...fields } = validate(lineSchema, parseJson(json, place), place);
    const members = membersOf(json);
    const twice = members.find(([key], at) => members.findIndex(([other]) => other === key) !== at);
    if (twice) throw new PostriderError('invalid', `${place} has the key ${quoted(twice[0])} twice`);
    const unknown = blockedBy?.find((blocker) => typeof blocker === 'string' && !keys.has(blocker));
    if (unknown !== undefined)
      throw new PostriderError('invalid', `${place}: no earlier line has the id ${quoted(String(unknown))}`);
    if (id && keys.has(id))
      throw new PostriderError('invalid', `${place}: an earlier line has the id ${quoted(id)} too`);
    if (id) keys.add(id);
    const all = {
      ...fields,
      data: undefined,
      dataJson: members.find(([key]) => key === 'data')?.[1],
      idempotencyKey: id,
    };
    const given = Object.entries(all).filter(([, value]) => value !== undefined && value !== null);
    return {
      place,
      task: Object.fromEntries(given) as unknown as TaskLine['task'],
      blockedBy: blockedBy ?? [],
    };
  });
}
