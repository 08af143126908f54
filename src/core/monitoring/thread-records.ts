// What a team stores about the threads that were taken for loops.
import { z } from 'zod';
import { messageIdSchema } from '../mail/message-id.js';
import { nameSchema } from '../team/names.js';
import { formatDuration, isoAt } from '../text/duration.js';
import type { Problem } from './team-status.js';

export const MAX_MESSAGES_PER_QUERY = 1000;
export const MAX_IDS_PER_THREAD = 1000;
export const MAX_MEMBERS = 30;
/** With the limits above, these keep all of a team's threads within one record of the store. */
const MAX_THREADS = 100;
const MAX_IDS = 10_000;

export const threadRecordSchema = z.object({
  /** The id of its earliest known message. */
  thread: messageIdSchema,
  members: z.array(nameSchema),
  /** It gained that many replies within that time. */
  replies: z.int(),
  windowMs: z.int(),
  pausedAtMs: z.int(),
  /** Its latest messages, oldest first. By these a gateway that has just started knows the thread. */
  ids: z.array(messageIdSchema),
  /** Identifies the call that resumed it. Unset while it is paused. */
  resumeKey: z.string().optional(),
});
export type ThreadRecord = z.infer<typeof threadRecordSchema>;

export const isPaused = ({ resumeKey }: ThreadRecord): boolean => resumeKey === undefined;

/** Takes records oldest first. Resumed threads are dropped before paused ones. */
export function withinLimits(records: ThreadRecord[]): ThreadRecord[] {
  const kept = [...records.filter((one) => !isPaused(one)), ...records.filter(isPaused)].slice(-MAX_THREADS);
  const share = Math.min(MAX_IDS_PER_THREAD, Math.floor(MAX_IDS / kept.length));
  return kept.map((record) => ({ ...record, ids: record.ids.slice(-share) }));
}

export function problemOfLoop({ thread, members, replies, windowMs, pausedAtMs }: ThreadRecord): Problem {
  const names = members.join(', ') + (members.length < MAX_MEMBERS ? '' : ' and perhaps others');
  return {
    code: 'thread_loop',
    subject: thread,
    text: `Thread ${thread} looks like a loop among ${names}: it gained ${replies} replies within ${formatDuration(windowMs)}. Its mail is still delivered, but agents connected by "postrider setup" are not woken for it`,
    fix: `See what they are saying with "postrider watch --recent". To let it go on, run: postrider resume ${thread}`,
    since: isoAt(pausedAtMs),
  };
}
