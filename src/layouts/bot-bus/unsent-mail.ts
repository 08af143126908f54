import { closeSync, constants, openSync, readSync, type Stats } from 'node:fs';
import { dirname } from 'node:path';
import { z } from 'zod';
import { isoAt } from '../../core/text/duration.js';
import { type DeliveryFailure, failureText } from '../../core/mail/failure-notice.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { printable } from '../../core/text/text.js';
import { isSameVersion, statOf } from '../../platform/fs/confined-files.js';
import type { Outcome, Ticket } from '../port/mount.js';
import type { MountContext } from '../port/mount-context.js';
import { ExpiringTable } from '../kit/expiring-table.js';
import { notifyOfFailures } from '../kit/outgoing/failure-notices.js';

const ticketSchema = z.object({ id: z.string(), from: z.string(), start: z.string() });

/** Found without parsing, since the file may be garbled or huge. */
function claimedSenderOf(path: string): string | undefined {
  try {
    const descriptor = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      const start = Buffer.alloc(1024);
      // Without its NULs, a name in UTF-16 reads as it does in UTF-8.
      const text = start.toString('latin1', 0, readSync(descriptor, start)).replaceAll('\0', '');
      return /"from"\s*:\s*" *([\w.-]+) *"/i.exec(text)?.[1];
    } finally {
      closeSync(descriptor);
    }
  } catch {
    return undefined;
  }
}

function isStillThere(path: string, stats: Stats): boolean {
  try {
    return isSameVersion(stats, statOf(path));
  } catch {
    return false;
  }
}

/** The bus has no place for failed mail, so its sender gets a notice: once, even across restarts. */
export class UnsentMail {
  readonly #context: MountContext;
  /** By path, the time of the file that was reported. By message id, how many of its failures were. */
  readonly #told: ExpiringTable<number>;
  /** The files that stay where they are, by path. */
  readonly #left = new Map<string, { stats: Stats; reason: string }>();

  constructor(context: MountContext) {
    this.#context = context;
    this.#told = new ExpiringTable(context, 'told');
  }

  /** For a file that stays where it is. */
  reportFile(path: string, stats: Stats, why: DeliveryFailure & { withoutNotice?: boolean }): void {
    const { log, members, notify } = this.#context;
    this.#left.set(path, { stats, reason: why.reason });
    if (this.#told.get(path) === stats.mtimeMs) return;
    this.#told.put(path, stats.mtimeMs);
    log.warn({ file: printable(path), cause: why.reason }, 'A message is left where it is');
    const from = stats.isFile() && !why.withoutNotice ? claimedSenderOf(path) : undefined;
    if (from !== undefined && members().some(({ name, is }) => name === from && is === 'local'))
      notify(from, failureText([why], `The file is still at ${path}`));
  }

  /** One for each folder in which a message is still left. */
  problems(): Problem[] {
    const byFolder = new Map<string, Problem>();
    for (const [path, { stats, reason }] of this.#left) {
      if (!isStillThere(path, stats)) this.#left.delete(path);
      else if (!byFolder.has(dirname(path)))
        byFolder.set(dirname(path), {
          code: 'stray_file',
          subject: printable(dirname(path)),
          text: `The message ${printable(path)} is left where it is. ${reason}`,
          fix: 'Mend that file, or delete it',
          since: isoAt(Math.floor(stats.ctimeMs)),
        });
    }
    return [...byFolder.values()];
  }

  reportFailures(ticket: Ticket, { failures }: Outcome): void {
    notifyOfFailures(ticketSchema.parse(ticket), failures, { context: this.#context, told: this.#told });
  }

  prune(): Promise<void> {
    return this.#told.prune();
  }
}
