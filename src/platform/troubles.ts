import type { Logger } from '../core/logger.js';
import type { Problem } from '../core/monitoring.js';

const byLog = new WeakMap<Logger, Map<unknown, Problem>>();

/**
 * What is still wrong of all that a log has been warned of, for `postrider status`. Whoever sets an entry, under
 * itself as the key, deletes it. The log stands for its owner, such as one team's relay, and every part has it.
 */
export function troublesIn(log: Logger): Map<unknown, Problem> {
  const troubles = byLog.get(log) ?? new Map<unknown, Problem>();
  byLog.set(log, troubles);
  return troubles;
}
