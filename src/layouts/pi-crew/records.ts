// What a mount remembers. None of it goes into the lines, because the tool strips unknown fields.
import { createHash } from 'node:crypto';
import type { Accepted } from '../port/mount.js';
import type { LayoutStore } from '../port/mount-context.js';
import type { Log } from './files/run-folder.js';
import type { Plan } from './incoming/plan.js';
import type { Dialect, Line, Status } from './line-format.js';
import type { RunState } from './run-state.js';

export interface RunRecord {
  dialect?: Dialect;
  /** The state as the leader has sent it, which no local edit changes. */
  mirror?: { revision: number; state: RunState };
  /** As it was last seen, which tells a pruned run from one that was deleted while it was live. */
  hasEnded?: boolean;
  /** Since when its folder has been missing; 0 once its lines are forgotten. This stays, so that it is never made again. */
  goneAtMs?: number;
}

export interface LineRecord {
  fingerprint: string;
  log: string;
  dialect?: Dialect;
  /** It has had no known addressee so far. */
  isParked?: boolean;
  /** It was parked while the hub was away, so the roster may have been out of date. */
  isUnchecked?: boolean;
  /** Unset for a line that stays on this host. */
  link?: {
    teamId: string;
    /** This mount's end of it, and the other. */
    agent: string;
    peer: string;
    isOwn: boolean;
    /** The peer is a pi-crew mount, and has the line too. */
    isNative: boolean;
  };
  /** As far as the peer knows. */
  status?: Status;
  repliedAt?: string;
  /** The peer has had a line that replies to it. */
  isAnswered?: boolean;
  /** Its text also went where a running worker reads it. The worker leaves no sign of having read it. */
  isSteered?: boolean;
  /** Why that text did not reach the worker after all. */
  refusal?: string;
}

/** What a message of the team is in this mount. */
interface Reference {
  run: string;
  /** The key of its line's record, or, for a worker's question, its task. */
  line?: string;
  lineId?: string;
  askedBy?: string;
  waitKey?: string;
  hasFailed?: boolean;
}

/** One wait of one task. */
export interface WaitRecord {
  key: string;
  questionTeamId?: string;
  answerId?: string;
  /** An answer that was given here, and that the leader has not yet been told. */
  untold?: string;
}

/** Digests of the steers in a task's steering file. See `respawns.ts`. */
export interface SteerRecord {
  firstId?: string;
  written: string[];
  pending: string[];
  replays: string[];
}

export const digest = (...values: unknown[]): string =>
  createHash('sha256').update(JSON.stringify(values)).digest('hex').slice(0, 24);

/** Tells a second line with the same id from the first. A rewrite can redact a body, but changes none of these. */
export const fingerprintOf = ({ from, to, time, body }: Line): string => digest(from, to, time ?? body);

/** An id names one line in all of a run's mailbox. A steer may have the id of its mailbox line. */
export const lineKey = (run: string, log: Pick<Log, 'holds' | 'name'> | 'mail', id: string): string =>
  `${run}/${log === 'mail' || log.holds === 'mail' ? 'mail' : log.name}/${id}`;

export const recordsIn = (store: LayoutStore) => ({
  runs: store.table<RunRecord>('runs'),
  /** By the team's id. */
  references: store.table<Reference>('references'),
  accepted: store.table<Accepted>('accepted'),
  /** By `<agent>/<team's id>`, from staging until every step is done. */
  plans: store.table<Plan>('plans'),
  flags: store.table<true>('flags'),
  // The keys of these start with `<run>/`.
  lines: store.table<LineRecord>('lines'),
  waits: store.table<WaitRecord>('waits'),
  steers: store.table<SteerRecord>('steers'),
  /** The last state that each agent was sent. */
  shared: store.table<{ digest: string; teamId: string; revision: number }>('shared'),
  /** The bad input that has been reported. */
  reported: store.table<true>('complaints'),
});
export type Records = ReturnType<typeof recordsIn>;

/** A line's record must last as long as its file, so records go only with their run. */
export async function forgetRunsGoneBefore(records: Records, ms: number): Promise<void> {
  const { runs, references, lines, waits, steers, shared, reported } = records;
  const gone = new Set<string>();
  for await (const [run, { goneAtMs }] of runs.entries()) if (goneAtMs && goneAtMs < ms) gone.add(run);
  for (const run of gone) {
    for (const table of [lines, waits, steers, shared, reported])
      for await (const [key] of table.entries(`${run}/`)) table.delete(key);
    runs.put(run, { goneAtMs: 0 });
  }
  if (gone.size === 0) return;
  for await (const [id, { run }] of references.entries()) if (gone.has(run)) references.delete(id);
}
