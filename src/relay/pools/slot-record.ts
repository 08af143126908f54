// What the journal keeps of one agent's place in a pool. Each step is written here before it is taken.
import type { ClaimedTask } from '../../client/tasks/task-types.js';
import { HANDED_TASK_PREFIX, idInGroup } from '../../core/mail/message-id.js';
import type { Mail } from '../../core/mail/message.js';
import { groupFrom } from '../../identity/secrets.js';

export interface Finishing {
  /** Unset if a move finishes it. */
  replyId?: string;
  text: string;
  failed: boolean;
}

export interface HeldTask {
  id: number;
  lease: string;
  subject: string;
  fence: number;
  /** The group of the ids under which it is handed over. */
  group: string;
  /** How often it has been handed over again, after a refusal. */
  round: number;
  /** Those to whom a reply need not go, since the board tells them. */
  informed: string[];
  /** The last result that the gate refused. A move offers it again. */
  refusedText?: string;
  /** It has taken the task, wherever the file is. */
  hasReplied?: boolean;
  finishing?: Finishing;
  /** It is being taken back. */
  leaving?: boolean;
}

/** How a reply, or a task, fared. */
export interface ReplyOutcome {
  group: string;
  replyId?: string;
  refusal?: string;
  informed: string[];
}

export interface SlotRecord {
  /** With it, a claim whose answer was lost in a crash gets the same task again. */
  claimKey?: string;
  held?: HeldTask;
  /** The latest, last. */
  rulings: ReplyOutcome[];
}

export const messageIdOf = ({ group, round }: HeldTask): string => idInGroup(group, round);

export function handOver(task: ClaimedTask): { held: HeldTask; message: Mail } {
  const { id, lease, queue, subject, description, fence, priority, createdAt, createdBy, messageId } = task;
  const { attachments, commit, native } = task;
  const group = HANDED_TASK_PREFIX + groupFrom(lease);
  const held = {
    id,
    lease,
    subject,
    fence,
    group,
    round: 0,
    informed: messageId ? [queue, createdBy] : [queue],
  };
  // The subject of a task that came as mail is only the first line of its description.
  const body = messageId ? description : [subject, description].filter(Boolean).join('\n\n');
  const head = { id: messageIdOf(held), from: createdBy, kind: 'task', priority, createdAt } as const;
  const facts = { id, queue, subject, attempt: task.attempts, fence };
  return {
    held,
    message: { ...head, attachments, commit, task: facts, content: { body, data: task.dataJson, native } },
  };
}
