import { closeSync, constants, openSync, readSync, type Stats } from 'node:fs';
import { dirname } from 'node:path';
import { z } from 'zod';
import { isoAt } from '../../core/text/duration.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { printable } from '../../core/text/text.js';
import { isSameVersion, statOf } from '../../platform/fs/confined-files.js';
import type { MountContext, Outcome, Ticket } from '../port/layout.js';
import { ExpiringTable } from '../kit/expiring-table.js';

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
export class Complaints {
  readonly #context: MountContext;
  readonly #told: ExpiringTable<number>;
  /** By path. */
  readonly #left = new Map<string, { stats: Stats; reason: string }>();

  constructor(context: MountContext) {
    this.#context = context;
    this.#told = new ExpiringTable(context, 'told');
  }

  /** For a file that stays where it is. */
  leftAlone(path: string, stats: Stats, why: { to: string; reason: string; isQuiet?: boolean }): void {
    const { log, members, notify } = this.#context;
    this.#left.set(path, { stats, reason: why.reason });
    if (this.#told.get(path) === stats.mtimeMs) return;
    this.#told.put(path, stats.mtimeMs);
    log.warn({ file: printable(path), cause: why.reason }, 'A message is left where it is');
    const from = stats.isFile() && !why.isQuiet ? claimedSenderOf(path) : undefined;
    if (from !== undefined && members().some(({ name, is }) => name === from && is === 'local'))
      notify(from, `Not delivered to ${why.to}: ${why.reason}\n\nThe file is still at ${path}`);
  }

  /** One for each folder in which a message is still left alone. */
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

  failed(ticket: Ticket, { failures }: Outcome): void {
    const { id, from, start } = ticketSchema.parse(ticket);
    if (failures.length <= (this.#told.get(id) ?? 0)) return;
    this.#told.put(id, failures.length);
    const lines = failures.map(({ to, reason }) => `Not delivered to ${to}: ${reason}`);
    this.#context.notify(from, `${lines.join('\n')}\n\n${start}`);
  }

  prune(): Promise<void> {
    return this.#told.prune();
  }
}
