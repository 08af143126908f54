// How far a team's store had come, so that a store that has gone backwards is noticed.
import { z } from 'zod';
import { isoAt } from '../text/duration.js';
import type { Problem } from './team-status.js';

const count = z.int().nonnegative();

export const STORE_PARTS = ['mail', 'board', 'blobs'] as const;
export type StorePart = (typeof STORE_PARTS)[number];

export const checkpointSchema = z.object({
  /** By the hub's clock, but later than any of its earlier checkpoints. */
  atMs: count,
  /** The last sequence number of each stream. */
  sequences: z.record(z.enum(STORE_PARTS), count),
  highestTaskId: count,
});
export type Checkpoint = z.infer<typeof checkpointSchema>;

export const lossSchema = z.object({
  parts: z.array(z.enum(STORE_PARTS)),
  foundAtMs: count,
  /** The latest time at which the store is known to have had more. */
  knownAtMs: count,
  highestTaskId: count,
});
export type Loss = z.infer<typeof lossSchema>;

/** The parts of which the store has less at a later checkpoint than at an earlier one. */
export function partsBehind(later: Checkpoint, earlier: Checkpoint): StorePart[] {
  return STORE_PARTS.filter(
    (part) =>
      later.sequences[part] < earlier.sequences[part] ||
      (part === 'board' && later.highestTaskId < earlier.highestTaskId),
  );
}

export function problemOfLoss(team: string, { parts, foundAtMs, knownAtMs, highestTaskId }: Loss): Problem {
  const atRisk: Record<StorePart, string> = {
    mail: 'Unread mail that was sent through a gateway may be lost, and acknowledged mail may come again. Relays send theirs again',
    board: `Tasks up to number ${highestTaskId} may be lost or as they were earlier, so finished ones may run again`,
    blobs: 'Attachments and large bodies that were sent through a gateway may be lost',
  };
  const found = `On ${isoAt(foundAtMs)} the hub found that its store has less than it had on ${isoAt(knownAtMs)}, as after damage, a wipe or a restore`;
  return {
    code: 'store_rolled_back',
    subject: team,
    text: [found, ...parts.map((part) => atRisk[part])].join('. '),
    fix: `Check "postrider task list", and send again what is missing. Then run "postrider status --accept-loss --team ${team}" in the hub's home`,
  };
}
