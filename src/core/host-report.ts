// What a relay says of itself, to a gateway that asks and in its own home.
import { z } from 'zod';
import { isoAt } from './duration.js';
import type { Backlog, Failure, Problem } from './monitoring.js';
import { nameSchema } from './names.js';
import { shortened } from './text.js';
import { FORMAT_VERSION } from './validate.js';

const time = z.iso.datetime();
const words = z.string().transform((text) => shortened(text, 1000));
const backlogSchema = z.object({
  count: z
    .int()
    .positive()
    .max(2 ** 32 - 1),
  since: time,
  hasMore: z.boolean().optional(),
});

export const hostReportSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  release: words,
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
  problems: z.array(
    z.object({ code: words, subject: words, text: words, fix: words, since: time.optional() }),
  ),
  failures: z.array(z.object({ at: time, type: z.literal('file'), subject: words, reason: words })),
});
export type HostReport = z.infer<typeof hostReportSchema>;

export function backlogOf(count: number, sinceMs: number, hasMore = false): Backlog | undefined {
  return count > 0 ? { count, since: isoAt(sinceMs), ...(hasMore && { hasMore }) } : undefined;
}

/** The same report as a host would have given whose clock showed `nowMs`. */
export function onOurClock(report: HostReport, nowMs: number): HostReport {
  const shifted = (at: string): string => isoAt(Date.parse(at) + nowMs - Date.parse(report.at));
  const aged = <T extends Backlog | Problem | undefined>(thing: T): T =>
    thing?.since === undefined ? thing : { ...thing, since: shifted(thing.since) };
  return {
    ...report,
    at: isoAt(nowMs),
    agents: report.agents.map((agent) => ({
      ...agent,
      unread: aged(agent.unread),
      unsent: aged(agent.unsent),
    })),
    problems: report.problems.map(aged),
    failures: report.failures.map((failure) => ({ ...failure, at: shifted(failure.at) }) satisfies Failure),
  };
}
