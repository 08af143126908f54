// Two copies of a home have the same keys, so only their history tells them apart. A relay gives each stretch of
// its work a random id, saves that in its home, and only then tells the hub. So a home knows every run that the hub
// can name, unless another copy has run since the two parted. No clock, path or machine name decides anything.
import { hostname } from 'node:os';
import { z } from 'zod';
import { FORMAT_VERSION } from '../core/validate.js';

const RUNS_KEPT = 20;

export const runSchema = z.object({
  number: z.int(),
  id: z.string(),
  /** The machine and the folder, for people to read. */
  place: z.string(),
});
export type RelayRun = z.infer<typeof runSchema>;

export const runsSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  /** The latest, oldest first. */
  runs: z.array(runSchema),
  /** Another copy has the host's place. It lasts until a takeover, or until this home joins anew. */
  refusal: z.object({ holder: z.string().optional() }).optional(),
  /** The next run replaces whichever the hub names. */
  takesOver: z.boolean().optional(),
});
export type RelayRuns = z.infer<typeof runsSchema>;

export const NO_RUNS: RelayRuns = { version: FORMAT_VERSION, runs: [] };

export const homeLocationOf = (homeFolder: string): string => `${hostname()}:${homeFolder}`;

/** A run that is older than all those kept comes from a hub that was restored from a backup. */
export function isOwnRun({ runs, takesOver = false }: RelayRuns, onHub: RelayRun | undefined): boolean {
  if (!onHub || takesOver) return true;
  return runs.some(({ id }) => id === onHub.id) || onHub.number < (runs[0]?.number ?? 0);
}

export function withRun(
  known: RelayRuns,
  onHub: RelayRun | undefined,
  next: Omit<RelayRun, 'number'>,
): RelayRuns {
  const number = Math.max(onHub?.number ?? 0, known.runs.at(-1)?.number ?? 0) + 1;
  // After a takeover, a restored hub may name any earlier run of the other copy.
  const earlier = known.takesOver ? [] : known.runs;
  return { ...NO_RUNS, runs: [...earlier, { number, ...next }].slice(-RUNS_KEPT) };
}
