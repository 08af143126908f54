// What a relay says of itself, to a gateway that asks and in its own home.
import { z } from 'zod';
import { isoAt, MINUTE } from '../text/duration.js';
import { KIB } from '../mail/limits.js';
import { messageIdSchema } from '../mail/message-id.js';
import type { Backlog, Failure } from './team-status.js';
import { nameSchema } from '../team/names.js';
import { shortened } from '../text/text.js';
import { FORMAT_VERSION } from '../validate.js';

/** So that an answer always fits in one message. */
export const MAX_LISTED = 20;
export const MARK_SEEN_EVERY_MS = MINUTE;
/** Mail that can hold up a presence poll on a slow link. */
export const BULK_BYTES = 16 * KIB;

const time = z.iso.datetime();
const shortText = z.string().transform((text) => shortened(text, 1000));
const backlogSchema = z.object({
  count: z
    .int()
    .positive()
    .max(2 ** 32 - 1),
  since: time,
  hasMore: z.boolean().optional(),
});

export const problemSchema = z.object({
  code: shortText,
  subject: shortText,
  text: shortText,
  fix: shortText,
  since: time.optional(),
});

export const hostReportSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  release: shortText,
  /** By the host's clock, as every time in it is. */
  at: time,
  isConnected: z.boolean(),
  agents: z.array(
    z.object({
      name: nameSchema,
      unread: backlogSchema.optional(),
      unsent: backlogSchema.optional(),
      /** It has taken mail that it has not finished, which excuses what is unread for a while. */
      isBusy: z.boolean(),
    }),
  ),
  problems: z.array(problemSchema),
  /** Those that its agents have asked, and that others without a folder have asked of them. */
  questions: z
    .array(z.object({ id: messageIdSchema, from: nameSchema, to: nameSchema, body: shortText, since: time }))
    .optional(),
  failures: z.array(z.object({ at: time, type: z.literal('file'), subject: shortText, reason: shortText })),
});
export type HostReport = z.infer<typeof hostReportSchema>;

export function backlogOf(count: number, sinceMs: number, hasMore = false): Backlog | undefined {
  return count > 0 ? { count, since: isoAt(sinceMs), ...(hasMore && { hasMore }) } : undefined;
}

/** For something that was timed by a clock which ours is that far ahead of. */
export function agedBy<T extends { since?: string } | undefined>(thing: T, aheadMs: number): T {
  return thing?.since === undefined ? thing : { ...thing, since: isoAt(Date.parse(thing.since) + aheadMs) };
}

/** The same report as a host would have given whose clock showed `nowMs`. */
export function onOurClock(report: HostReport, nowMs: number): HostReport {
  const aheadMs = nowMs - Date.parse(report.at);
  const shifted = (at: string): string => isoAt(Date.parse(at) + aheadMs);
  const aged = <T extends { since?: string } | undefined>(thing: T): T => agedBy(thing, aheadMs);
  return {
    ...report,
    at: isoAt(nowMs),
    agents: report.agents.map((agent) => ({
      ...agent,
      unread: aged(agent.unread),
      unsent: aged(agent.unsent),
    })),
    problems: report.problems.map(aged),
    questions: report.questions?.map(aged),
    failures: report.failures.map((failure) => ({ ...failure, at: shifted(failure.at) }) satisfies Failure),
  };
}
