import type { Dialect } from '../line-format.js';
import type { StateFiles } from '../run-state.js';
import type { News } from '../wire.js';

/** News, and where its line is. */
export interface Amendment extends News {
  log: string;
  dialect: Dialect;
}

/** Every write that one message leads to. Each is safe to repeat, so a crash in the middle is mended by doing all again. */
export interface Plan {
  run: string;
  /** The message is delivered once the first is in its file. */
  lines: { log: string; id: string; text: string }[];
  amendments: Amendment[];
  /** Answers a task's wait. */
  answer?: { task: string; key: string; id: string; body: string; dialect: Dialect };
  mirror?: StateFiles & { revision: number };
  /** How the first line's file and the run's folder stood when it was staged. */
  witness?: { folder: string; file?: string; size: number };
}
