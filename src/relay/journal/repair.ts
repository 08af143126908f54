// Repairs a journal that has lost records, so that the relay delivers nothing twice and can go on sending.
import { existsSync, readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { copyIn } from '../../broker/mail/copies.js';
import type { Session } from '../../broker/connection/team-link.js';
import { isoAt } from '../../core/text/duration.js';
import type { CopyRef } from '../../core/mail/receipt.js';
import { isPast } from '../../core/vocabulary.js';
import type { MountRecord } from '../../config/host-home.js';
import { layoutNamed } from '../../layouts/registry.js';
import { createFolders } from '../../platform/fs/durable-files.js';
import { refOf } from '../host-context.js';
import type { InboxCopy, LedgerEntry } from '../inbound/ledger.js';
import type { Journal } from './journal.js';
import type { SpoolEntry } from '../outbound/spool.js';

interface RebuildCounts {
  /** Deliveries that the journal had forgotten. */
  restored: number;
  /** Mail on the hub with no evidence of its delivery. */
  unproven: number;
}

/** Without a session, only the folders are asked. Safe to repeat. */
export async function rebuildLedger(
  journal: Journal,
  { mount, agent }: { mount: MountRecord; agent: string },
  session: Session | undefined,
): Promise<RebuildCounts> {
  const ledger = journal.table<LedgerEntry>(mount.team, 'ledger', agent);
  const open = journal.table<InboxCopy>(mount.team, 'open', agent);
  const inFolders = layoutNamed(mount.layout).repair?.deliveredTo(mount, agent);
  const rebuilt = { restored: 0, unproven: 0 };
  function restore(id: string, settled: LedgerEntry): void {
    const known = ledger.get(id);
    if (!known) rebuilt.restored++;
    if (!known || isPast(settled.state, known.state)) ledger.put(id, settled);
  }
  /** Tracks the copy again, so that its sender still gets a receipt when it is taken. */
  function reopen({ id, from, to, origin }: CopyRef): void {
    const [ticket, state] = [inFolders?.get(id), ledger.get(id)?.state];
    if (ticket && (state === 'delivered' || state === 'taken') && !open.get(id))
      open.put(id, { id, from, to, origin, mount: refOf(mount), ticket, stagedAtMs: Date.now() });
  }

  // Mail is read before receipts, because it leaves the hub only after its receipt is there.
  const onHub = new Map<string, CopyRef>();
  for await (const batch of session?.mail.find({ to: agent }) ?? [])
    for (const envelope of batch.envelopes) onHub.set(envelope.id, copyIn(batch, envelope));
  const receipts = (await session?.receipts.find({ to: agent })) ?? [];
  for (const { id, state, at, reason, isQuestion } of receipts)
    restore(id, { state, at, reason, isQuestion });
  for (const id of inFolders?.keys() ?? []) restore(id, { state: 'delivered', at: isoAt(Date.now()) });
  [...receipts, ...onHub.values()].forEach(reopen);
  rebuilt.unproven = [...onHub.keys()].filter((id) => !ledger.get(id)).length;
  await journal.sync();
  return rebuilt;
}

/** Drops each spool entry that has lost its contents, and contents that have lost their entry. Returns those entries. */
export async function dropHalfEntries(journal: Journal, team: string): Promise<SpoolEntry[]> {
  const [entries, contents] = [journal.table<SpoolEntry>(team, 'letter'), journal.table(team, 'contents')];
  const dropped: SpoolEntry[] = [];
  for await (const [key, entry] of entries.entries()) {
    if (contents.get(key) !== undefined) continue;
    entries.delete(key);
    dropped.push(entry);
  }
  for await (const [key] of contents.entries()) if (!entries.get(key)) contents.delete(key);
  await journal.sync();
  return dropped;
}

/** Moves the files of outgoing messages that have no record, since a relay would delete them. Returns their ids. */
export async function keepOrphanedFiles(
  journal: Journal,
  team: string,
  { from, to }: { from: string; to: string },
): Promise<string[]> {
  const ids = new Set(existsSync(from) ? readdirSync(from) : []);
  for await (const [, { id }] of journal.table<SpoolEntry>(team, 'letter').entries()) ids.delete(id);
  if (ids.size > 0) await createFolders(to, 0o700);
  for (const id of ids) renameSync(join(from, id), join(to, id));
  return [...ids];
}
