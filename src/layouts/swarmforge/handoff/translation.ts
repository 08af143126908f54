// Between handoffs and messages. Another SwarmForge mount gets the file itself.
import { z } from 'zod';
import { PostriderError } from '../../../core/errors.js';
import { parseJson } from '../../../core/text/json-text.js';
import { DEFAULT_PRIORITY, type Draft } from '../../../core/mail/message.js';
import { shortened } from '../../../core/text/text.js';
import { validate } from '../../../core/validate.js';
import { SENDABLE_KINDS } from '../../../core/vocabulary.js';
import type { IncomingDelivery } from '../../port/mount.js';
import { textWithFields } from '../../kit/incoming/message-text.js';
import { markedReplyIn, type Replies } from '../../kit/replies.js';
import {
  ENDING,
  type Handoff,
  handoffText,
  isDashboard,
  isHandoffName,
  LAYOUT_NAME,
  readHandoff,
} from './format.js';
import { roleNames } from '../swarm.js';

const nativeSchema = z.object({
  name: z.string().refine(isHandoffName, "is not a handoff's file name"),
  text: z.string(),
  /** What its `from` header said, where that was no role. */
  signedAs: z.string().refine(isDashboard, 'is not a name in parentheses').optional(),
});

export interface NamedHandoff extends Handoff {
  name: string;
}

/** Its `replyTo` is as the role wrote it. Throws for a handoff that is no message. */
export function draftFrom(
  file: { name: string; text: string },
  route: { from: string; to: string[] },
): Draft {
  const { headers, body } = readHandoff(file.text);
  const written = headers.get('priority') ?? /^\d\d(?=_)/.exec(file.name)?.[0] ?? String(DEFAULT_PRIORITY);
  const kind = SENDABLE_KINDS.find((known) => known === headers.get('kind')) ?? 'message';
  const data: Record<string, unknown> = {};
  for (const key of ['type', 'task', 'commit', 'message']) if (headers.has(key)) data[key] = headers.get(key);
  for (const key of ['approved', 'failed']) if (headers.has(key)) data[key] = headers.get(key) === 'true';
  const signedAs = headers.get('from');
  // Older relays refuse a text that names anybody but the message's sender.
  const carried = isDashboard(signedAs)
    ? { ...file, signedAs, text: handoffText({ headers: new Map(headers).set('from', route.from), body }) }
    : file;
  const native = { layout: LAYOUT_NAME, text: JSON.stringify(carried) };
  // The helper puts a reminder for the role before the text, which means nothing to anybody else.
  const own = body.replace(/^Re-read your role[^\n]*\n\s*\n/, '').trimEnd() || (headers.get('message') ?? '');
  const marked = markedReplyIn(own);
  const replyTo =
    headers.get('reply_to')?.slice(0, 256) ??
    marked.named ??
    markedReplyIn(headers.get('message') ?? '').named;
  // Other layouts would show a note's text a second time, as its data.
  const saysNoMore = Object.entries(data).every(([key, value]) =>
    key === 'type' ? value === 'note' : key === 'message' && own.includes(String(value)),
  );
  return {
    ...route,
    replyTo,
    kind,
    priority: Number(written),
    content: { body: marked.body, data: saysNoMore ? undefined : JSON.stringify(data), native },
  };
}

/** The inbox copy, stamped as the daemon would. Throws if it must not be delivered. */
export function handoffFor(delivery: IncomingDelivery, agent: string, replies: Replies): NamedHandoff {
  const { message } = delivery;
  const own = message.content.native?.layout === LAYOUT_NAME ? relayed(delivery) : undefined;
  // A task can be handed to a role twice, and a name that comes twice leaves the role stuck.
  const { name, headers, body } =
    own && !message.task
      ? own
      : { ...written(delivery, agent, replies), ...own, name: nameFor(delivery, agent) };
  if (message.task) headers.set('postrider_id', message.id).set('postrider_task', String(message.task.id));
  else replies.noteReceived(agent, message, { ownId: headers.get('id'), isNative: own !== undefined });
  headers.set('recipient', agent).set('enqueued_at', new Date().toISOString());
  return { name, headers, body };
}

function relayed({ message: { from, commit, content } }: IncomingDelivery): NamedHandoff {
  const native = parseJson(content.native?.text ?? '', 'Its handoff');
  const { name, text, signedAs } = validate(nativeSchema, native, 'Its handoff');
  const { headers, body } = readHandoff(text);
  if ((headers.get('from') ?? from) !== from)
    throw new PostriderError('invalid', `Its handoff does not say that it is from ${from}`);
  const named = headers.get('commit');
  if (
    named !== undefined &&
    !(/^[\da-f]{4,64}$/i.test(named) && (commit ?? named).toLowerCase().startsWith(named.toLowerCase()))
  ) {
    throw new PostriderError('invalid', 'Its "commit" header is not the commit that came with it');
  }
  return { name, headers: headers.set('from', signedAs ?? from), body };
}

/** By this host's count of arrivals, so that name order is priority, then arrival. */
function idFor({ message, arrival }: IncomingDelivery): string {
  const stamp = new Date(arrival / 1000).toISOString().replace(/[-:]|\.\d+/g, '');
  return `${stamp}_${String(arrival % 1e6).padStart(6, '0')}_from_${roleNames.of(message.from)}`;
}

const twoDigits = (priority: number): string => String(priority).padStart(2, '0');
const nameFor = (delivery: IncomingDelivery, agent: string): string =>
  `${twoDigits(delivery.message.priority)}_${idFor(delivery)}_to_${agent}`.slice(0, 240) + ENDING;

function written(delivery: IncomingDelivery, agent: string, replies: Replies): Handoff {
  const { id, from, kind, priority, createdAt, content } = delivery.message;
  const replyTo = replies.ownIdOf(delivery.message.replyTo);
  const headers = {
    id: idFor(delivery),
    from: roleNames.of(from),
    to: agent,
    priority: twoDigits(priority),
    type: 'note',
    message: shortened(/\S.*/.exec(content.body)?.[0] ?? kind, 80).replace(/\p{Cc}/gu, ' '),
    created_at: createdAt,
    postrider_id: id,
    ...(kind !== 'message' && { kind }),
    ...(replyTo && { reply_to: replyTo.replace(/\p{Cc}/gu, ' ') }),
  };
  const howToAnswer = `${headers.from} waits for your answer. Send it as a note, and begin it with "Re ${id}:".`;
  // Of the headers, the helper shows a role only the sender, the type and the priority.
  const text = textWithFields(delivery.message, { showsPriority: true, howToAnswer });
  return { headers: new Map(Object.entries(headers)), body: text.endsWith('\n') ? text : `${text}\n` };
}
