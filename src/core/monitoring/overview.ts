// What the dashboard's page is given of one team.
import type { TeamEvent, TeamStatus } from './team-status.js';
import type { TaskStatus } from '../vocabulary.js';

export interface Flow {
  stepMs: number;
  /** Oldest first. `slowMs` is the 95th percentile. */
  steps: { perSecond: number; medianMs?: number; slowMs?: number }[];
  /** Busiest first. */
  pairs: { from: string; to: string; count: number }[];
}

export interface Card {
  id: number;
  queue: string;
  subject: string;
  status: TaskStatus;
  owner?: string;
  blockedBy: number[];
  /** Behind a failed or cancelled task. */
  isStuck: boolean;
}

export interface Overview {
  status: TeamStatus;
  flow: Flow;
  /** The latest mail and receipts, oldest first. */
  mail: TeamEvent[];
  /** Unfinished tasks and their blockers first, then the latest others. */
  cards: Card[];
  tasksLeftOut: number;
}
