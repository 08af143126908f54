import type { Dialect } from '../line-format.js';
import type { StateFiles } from '../run-state.js';
import type { LineUpdate } from '../wire.js';

/** An update, and where its line is. */
export interface Amendment extends LineUpdate {
  log: string;
  dialect: Dialect;
}

/** Every write that one message leads to. Each is safe to repeat, so a crash in the middle is repaired by doing them all again. */
export interface Plan {
  run: string;
  /** The message is delivered once the first is in its file. */
  lines: { log: string; id: string; text: string }[];
  amendments: Amendment[];
  /** Answers a task's wait. */
  answer?: { task: string; key: string; id: string; body: string; dialect: Dialect };
  mirror?: StateFiles & { revision: number };
  /** The state of the run's folder and the first line's file at staging, to tell whether they have only grown since. */
  witness?: { folder: string; file?: string; size: number };
}
