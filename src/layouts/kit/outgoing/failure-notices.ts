import { type DeliveryFailure, failureText } from '../../../core/mail/failure-notice.js';
import type { MountContext } from '../../port/mount-context.js';
import type { ExpiringTable } from '../expiring-table.js';

/**
 * For a tool with no place for failed mail: the sender gets a notice, with the `start` of its text. `told` counts
 * each message's failures that its sender knows of, so that a repeated outcome sends nothing, even after a restart.
 */
export function notifyOfFailures(
  { id, from, start }: { id: string; from: string; start: string },
  failures: DeliveryFailure[],
  { context, told }: { context: MountContext; told: ExpiringTable<number> },
): void {
  if (failures.length <= (told.get(id) ?? 0)) return;
  told.put(id, failures.length);
  context.notify(from, failureText(failures, start));
}
