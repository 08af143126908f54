import { closeSync, constants, openSync, readSync, type Stats } from 'node:fs';
import { z } from 'zod';
import { printable } from '../../core/text.js';
import type { MountContext, Outcome, Ticket } from '../layout.js';
import { ExpiringTable } from '../expiring-table.js';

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

/** The bus has no place for failed mail, so its sender gets a notice: once, even across restarts. */
export class Complaints {
  readonly #context: MountContext;
  readonly #told: ExpiringTable<number>;

  constructor(context: MountContext) {
    this.#context = context;
    this.#told = new ExpiringTable(context, 'told');
  }

  /** For a file that stays where it is. */
  leftAlone(path: string, stats: Stats, why: { to: string; reason: string; isQuiet?: boolean }): void {
    const { log, members, notify } = this.#context;
    if (this.#told.get(path) === stats.mtimeMs) return;
    this.#told.put(path, stats.mtimeMs);
    log.warn({ file: printable(path), cause: why.reason }, 'A message is left where it is');
    const from = stats.isFile() && !why.isQuiet ? claimedSenderOf(path) : undefined;
    if (from !== undefined && members().some(({ name, is }) => name === from && is === 'local'))
      notify(from, `Not delivered to ${why.to}: ${why.reason}\n\nThe file is still at ${path}`);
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
