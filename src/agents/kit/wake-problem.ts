import type { Logger } from '../../core/monitoring/logger.js';

/** For a session that has lost touch with its client, so that `status` and `doctor` say so before any mail waits. */
export function noteWakeFailing(
  log: Logger,
  key: object,
  { client, cause }: { client: string; cause: string },
): void {
  log.problems.set(key, {
    code: 'wake_failing',
    subject: client,
    text: `Postrider cannot follow or wake a ${client} session in that client's own way: ${cause}`,
    fix: `Start ${client} again. If that does not help, it may have changed: upgrade Postrider`,
    since: log.problems.get(key)?.since ?? new Date().toISOString(),
  });
}
