// Where an outgoing file ends up: sent/ or failed/. Nothing here overwrites another message's file.
import { renameSync, rmSync, type Stats } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { failureLine } from '../../core/mail/failure-notice.js';
import { newGroup } from '../../core/mail/message-id.js';
import { isSameVersion, readRegularFile, statOf } from '../../platform/fs/confined-files.js';
import { folderIn } from '../kit/mount-root.js';
import { writeDurably, syncPath } from '../../platform/fs/durable-files.js';
import { acceptedName } from '../kit/outgoing/rename-intake.js';
import type { Outcome, Ticket } from '../port/mount.js';
import { acceptedFolderOf, FOLDERS, withId } from './folders.js';

const ticketSchema = z.object({ agent: z.string(), id: z.string(), name: z.string(), original: z.string() });

interface OutgoingFile {
  agent: string;
  id: string;
  name: string;
}

function freePath(folder: string, { name, id }: OutgoingFile): string {
  return join(folder, statOf(join(folder, name)) ? withId(name, id) : name);
}

export async function returnToOutbox(root: string, path: string, file: OutgoingFile): Promise<void> {
  const outbox = await folderIn(root, file.agent, ...FOLDERS.outbox);
  // Never under its old name, which the agent may be writing to right now.
  renameSync(path, join(outbox, withId(file.name, newGroup())));
}

/** The reason is written first, so that whoever sees the file can read why. False if the file has changed meanwhile. */
export async function moveToFailed(
  root: string,
  refused: { path: string; stats: Stats },
  file: OutgoingFile & { reason: string },
): Promise<boolean> {
  const failed = await folderIn(root, file.agent, ...FOLDERS.failed);
  const target = freePath(failed, file);
  await writeDurably(`${target}.err`, `${file.reason}\n`);
  let isMoved = false;
  try {
    if (!isSameVersion(refused.stats, statOf(refused.path))) return false;
    renameSync(refused.path, target);
    isMoved = true;
  } finally {
    if (!isMoved) rmSync(`${target}.err`, { force: true });
  }
  await syncPath(failed);
  return true;
}

export async function reportOutcome(
  { root, team }: { root: string; team: string },
  ticket: Ticket,
  outcome: Outcome,
): Promise<void> {
  const file = ticketSchema.parse(ticket);
  const original = Buffer.from(file.original, 'base64');
  const path = join(
    await folderIn(root, file.agent, ...acceptedFolderOf(team)),
    acceptedName(file.id, file.name),
  );
  const state = stateOf(path, original);
  if (outcome.failures.length > 0) {
    await writeFailure(root, file, { original, outcome });
    if (state === 'as accepted') rmSync(path);
  } else if (state !== 'gone') {
    const target = freePath(await folderIn(root, file.agent, ...FOLDERS.sent), file);
    // No sync: if a power cut undoes this, the message is offered again under its id, and is dropped as a repeat.
    if (state === 'as accepted') renameSync(path, target);
    else await writeDurably(target, original);
  }
  // A writer that had the file open as the relay took it has put something else in it, which has not been sent.
  if (state === 'rewritten') await returnToOutbox(root, path, file);
}

function stateOf(path: string, original: Buffer): 'gone' | 'as accepted' | 'rewritten' {
  const stats = statOf(path);
  if (!stats) return 'gone';
  if (!stats.isFile() || stats.size > original.length + 1024) return 'rewritten';
  const bytes = readRegularFile(path);
  // The last newline may well come after the JSON is whole.
  const lateBytesAreBlank = /^[\s\0]*$/.test(bytes.toString('latin1', original.length));
  return bytes.subarray(0, original.length).equals(original) && lateBytesAreBlank
    ? 'as accepted'
    : 'rewritten';
}

/** Written from the journal's copy, because the file may be in sent/ by now, or deleted from there. */
async function writeFailure(
  root: string,
  file: OutgoingFile,
  { original, outcome }: { original: Buffer; outcome: Outcome },
): Promise<void> {
  const failed = await folderIn(root, file.agent, ...FOLDERS.failed);
  const idLine = `Message id: ${file.id}`;
  const ownName = join(failed, file.name);
  const earlier = statOf(`${ownName}.err`);
  const isOurs =
    earlier?.isFile() && earlier.size < 2 ** 20 && readRegularFile(`${ownName}.err`).includes(idLine);
  const target = isOurs ? ownName : freePath(failed, file);
  const lines = outcome.failures.map(failureLine);
  if (outcome.others.length > 0) lines.push(`Do not send it again to: ${outcome.others.join(', ')}`);
  await writeDurably(`${target}.err`, `${[...lines, idLine].join('\n')}\n`);
  await writeDurably(target, original);
}
