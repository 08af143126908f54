// What one pi-crew mount sends another, as a message's native content.
import { z } from 'zod';
import { parseJson, wellFormedJson } from '../../core/text/json-text.js';
import { type Content, DEFAULT_PRIORITY, type Draft } from '../../core/mail/message.js';
import { nameSchema } from '../../core/team/names.js';
import { validate } from '../../core/validate.js';
import { isId } from './files/run-folder.js';
import { LAYOUT_NAME, lineIdSchema, STATUSES } from './line-format.js';

/** What has become of a line since it was written. On the wire, these are called `news`. */
const lineUpdateSchema = z.object({
  id: lineIdSchema,
  status: z.enum(STATUSES).optional(),
  deliveredAt: z.string().optional(),
  reply: z.object({ repliedAt: z.string(), replyContent: z.string() }).optional(),
});
export type LineUpdate = z.infer<typeof lineUpdateSchema>;

/** JSON within a string, where an escape can still stand for half a character. */
const jsonText = z.string().transform(wellFormedJson);
const run = z.string().refine(isId, 'is not a run id');
const dialect = z.enum(['real', 'described']);

const wireSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('line'), run, log: z.string(), text: jsonText }),
  z.object({ type: z.literal('news'), run, news: z.array(lineUpdateSchema) }),
  // From the leader. With `isGone`, it has the run no longer.
  z.object({
    type: z.literal('state'),
    run,
    revision: z.number(),
    project: z.string(),
    manifest: jsonText.optional(),
    tasks: jsonText.optional(),
    dialect: dialect.optional(),
    isGone: z.boolean().optional(),
  }),
  // From the leader to a task's host: the question that went out for its wait, to which replies may come there.
  z.object({ type: z.literal('asked'), run, task: nameSchema, key: z.string(), teamId: lineIdSchema }),
  // To the leader: a task's own host has given it an answer.
  z.object({
    type: z.literal('answered'),
    run,
    task: nameSchema,
    key: z.string(),
    id: z.string(),
    body: z.string(),
  }),
]);
export type Wire = z.infer<typeof wireSchema>;
export type WireOf<Type> = Extract<Wire, { type: Type }>;

export const nativeOf = (wire: Wire): Content['native'] => ({
  layout: LAYOUT_NAME,
  text: JSON.stringify(wire),
});

export function wireIn({ native }: Content): Wire | undefined {
  const what = 'Its pi-crew content';
  return native?.layout === LAYOUT_NAME
    ? validate(wireSchema, parseJson(native.text, what), what)
    : undefined;
}

/** Sent as mail, it keeps its place among the lines, and outlasts whatever they do. Only a mount sees it. */
export function updateDraft(from: string, to: string, wire: Exclude<Wire, { type: 'line' }>): Draft {
  const body = `An update of pi-crew run ${wire.run}. It needs no reply.`;
  return {
    from,
    to: [to],
    kind: 'notice',
    priority: DEFAULT_PRIORITY,
    content: { body, native: nativeOf(wire) },
  };
}
