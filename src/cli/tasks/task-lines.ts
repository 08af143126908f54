// The file of `task add --jsonl`.
import { z } from 'zod';
import type { NewTask } from '../../client/tasks/task-types.js';
import { PostriderError } from '../../core/errors.js';
import { isObject, membersOf, parseJson } from '../../core/text/json-text.js';
import { subjectSchema } from '../../core/task/task.js';
import { quoted } from '../../core/text/text.js';
import { validate } from '../../core/validate.js';
import {
  withKnownKeysText,
  writtenBoolean,
  writtenList,
  writtenNumber,
  writtenPrioritySchema,
} from '../../core/mail/written-fields.js';

const lineSchema = z.strictObject({
  id: z.string().min(1).max(256).nullish(),
  subject: subjectSchema,
  queue: z.string().trim().nullish(),
  description: z.string().nullish(),
  data: z.unknown().optional(),
  priority: writtenPrioritySchema.nullish(),
  maxAttempts: writtenNumber(z.int().min(1).max(100)).nullish(),
  blockedBy: writtenList(
    z.array(z.union([z.int().positive(), z.string()], "must be a task's number, or an earlier line's id")),
  ).nullish(),
  runAnyway: writtenBoolean.nullish(),
});

interface TaskLine {
  /** For errors. */
  place: string;
  task: Omit<NewTask, 'blockedBy'>;
  /** A text is the idempotency key of an earlier line. */
  blockedBy: (number | string)[];
}

function cleanLine(line: string, { file, number }: { file: string; number: number }): string {
  const place = `${file}, line ${number}`;
  // Files that were joined keep their byte order marks.
  const json = line.replace(/^\uFEFF/, '');
  if (/^\s*(\[|\{\s*$)/.test(json) || !isObject(parseJson(json, file, number)))
    throw new PostriderError(
      'invalid',
      `${place}: write each task as one whole JSON object on a line of its own`,
    );
  return withKnownKeysText(json, Object.keys(lineSchema.shape), place);
}

/** `keys` are the ids of the lines before. */
function blockerFrom(blocker: number | string, keys: Set<string>, place: string): number | string {
  if (typeof blocker === 'number' || keys.has(blocker)) return blocker;
  if (/^#[1-9]\d{0,8}$/.test(blocker)) return Number(blocker.slice(1));
  const advice = /^\d+$/.test(blocker) ? `. Write a task's number without quotes, or as "#${blocker}"` : '';
  throw new PostriderError('invalid', `${place}: no earlier line has the id ${quoted(blocker)}${advice}`);
}

/** A bare number is the board's task, which is hardly meant if a line has it as its id. */
function assertUnambiguous(numbers: { place: string; id: number }[], keys: Set<string>): void {
  const numbered = new Map([...keys].filter((key) => /^\d+$/.test(key)).map((key) => [Number(key), key]));
  for (const { place, id } of numbers) {
    const key = numbered.get(id);
    if (key === undefined) continue;
    throw new PostriderError(
      'invalid',
      `${place}: the blocker ${id} is ambiguous. Write "${key}" in quotes for the line with that id, which must come earlier, or "#${id}" for task ${id} on the board`,
    );
  }
}

/** Checks every line, so that a mistake in the last one stops the first from being added. */
export function taskLinesIn(text: string, file: string): TaskLine[] {
  const keys = new Set<string>();
  const numbers: { place: string; id: number }[] = [];
  const lines = text.split(/\r\n?|\n/).flatMap((line, index) => {
    if (line.trim() === '') return [];
    const place = `${file}, line ${index + 1}`;
    const json = cleanLine(line, { file, number: index + 1 });
    const { id, blockedBy: written, ...fields } = validate(lineSchema, JSON.parse(json), place);
    const blockedBy = (written ?? []).map((blocker) => blockerFrom(blocker, keys, place));
    for (const blocker of written ?? [])
      if (typeof blocker === 'number') numbers.push({ place, id: blocker });
    if (id && keys.has(id))
      throw new PostriderError('invalid', `${place}: an earlier line has the id ${quoted(id)} too`);
    if (id) keys.add(id);
    const all = {
      ...fields,
      data: undefined,
      dataJson: membersOf(json).find(([key]) => key === 'data')?.[1],
      idempotencyKey: id,
    };
    const given = Object.entries(all).filter(([, value]) => value !== undefined && value !== null);
    return { place, task: Object.fromEntries(given) as unknown as TaskLine['task'], blockedBy };
  });
  assertUnambiguous(numbers, keys);
  return lines;
}
