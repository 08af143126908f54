import { z } from 'zod';
import type { Message } from '../../client/types.js';
import { MESSAGE_ID } from '../../core/mail/message-id.js';
import { shutdownAnswerIn } from '../../core/team/activity.js';
import { isName } from '../../core/team/names.js';
import { fieldsIn } from '../../core/text/json-text.js';
import { counted } from '../../core/text/text.js';
import { type Kind, TASK_STATUSES } from '../../core/vocabulary.js';
import { peerText, section } from './peer-text.js';

const KIND_NAMES: Record<Kind, string> = {
  message: 'Message',
  steer: 'Change of course',
  follow_up: 'Follow-up',
  nudge: 'Reminder',
  question: 'Question',
  response: 'Answer',
  idle: 'Idle notice',
  shutdown_request: 'Request to shut down',
  shutdown_response: 'Answer to a request to shut down',
  task: 'Task',
  notice: 'Notice',
};

/** The data of the mail in which the board tells how a task ended. */
const taskNewsSchema = z.strictObject({
  task: z.strictObject({
    ...{ id: z.int(), status: z.enum(TASK_STATUSES), exitCode: z.int().optional() },
    ...{ queue: z.string(), subject: z.string(), owner: z.string().optional() },
  }),
  failed: z.boolean().optional(),
});

/** Only a valid name may stand outside a peer's marked words. */
export const nameText = (name: string): string => (isName(name) ? name : 'an unnamed sender');

function whatToDo({ id, from, kind, body, dataJson }: Message): string[] {
  const reply = `call send with to "${from}" and reply_to "${id}"`;
  if (kind === 'question') return [`To answer, ${reply}.`];
  if (kind === 'shutdown_response')
    return [
      shutdownAnswerIn({ body, data: dataJson }).approved ? 'It agrees to stop.' : 'It refuses to stop.',
    ];
  if (kind !== 'shutdown_request') return [];
  return [
    `To agree, finish your tasks, then ${reply} and approve true, and take no more work. To refuse, set approve false and say why.`,
  ];
}

/** `files` are the lines about its attachments. */
export function mailText(message: Message, files: string[]): string {
  const { id, from, kind, createdAt, replyTo, body, dataJson, commit } = message;
  const task = taskNewsSchema.safeParse(fieldsIn(dataJson)).data?.task;
  const repliesToId = replyTo !== undefined && MESSAGE_ID.test(replyTo);
  const head = [
    `${task && kind === 'response' ? 'Result' : KIND_NAMES[kind]} from ${nameText(from)}`,
    `id ${id}`,
    `sent ${createdAt.replace(/\.\d+/, '')}`,
    ...(repliesToId ? [`in reply to ${replyTo}`] : []),
    ...(commit ? [`with commit ${commit}`] : []),
  ];
  const exit = task?.exitCode === undefined ? '' : `, with exit code ${task.exitCode}`;
  return [
    `${head.join(', ')}:`,
    peerText(body),
    ...(task
      ? [`It reports that task ${task.id} is ${task.status}${exit}. task_show has the details.`]
      : section('Its data:', dataJson)),
    ...(repliesToId ? [] : section('It replies to:', replyTo)),
    ...files,
    ...whatToDo(message),
  ].join('\n');
}

export const waitingText = (count: number): string =>
  `${counted(count, 'message')} ${count === 1 ? 'is' : 'are'} waiting: call read_mail.`;

/** One line, with none of a peer's words. */
export function nudgeText(senders: string[]): string {
  const names = [...new Set(senders)].filter(isName);
  const from = names.length > 3 ? [...names.slice(0, 3), 'others'] : names;
  return `Postrider: you have new mail (${counted(senders.length, 'message')} from ${from.join(', ')}). Call the postrider tool read_mail.`;
}
