// Where an outgoing handoff ends up: sent/ or failed/, unchanged. Nothing here overwrites another's file.
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { failureLine } from '../../../core/mail/failure-notice.js';
import { isRealPath, statOf } from '../../../platform/fs/confined-files.js';
import { folderIn } from '../../kit/mount-root.js';
import { writeDurably, syncPath } from '../../../platform/fs/durable-files.js';
import type { Outcome } from '../../port/mount.js';
import { handoffsOf, type Swarm, textAt } from '../swarm.js';

export const ticketSchema = z.object({
  id: z.string(),
  name: z.string(),
  text: z.string(),
  from: z.string(),
  worktree: z.string().transform((path) => path.split('/').filter(Boolean)),
});
type OutgoingFile = z.infer<typeof ticketSchema>;
type FileRef = Pick<OutgoingFile, 'id' | 'name' | 'worktree'>;

/** That folder in the sender's worktree, or in the root if the worktree is gone. */
function folderFor(swarm: Swarm, worktree: string[], name: string): Promise<string> {
  return folderIn(swarm.root, ...handoffsOf(isRealPath(swarm.path(...worktree)) ? worktree : [], name));
}

/** A free path in the folder, short enough for `.err` to be added. */
function pathIn(folder: string, { id, name }: FileRef, isFree = (path: string) => !statOf(path)): string {
  return Buffer.byteLength(name) <= 250 && isFree(join(folder, name))
    ? join(folder, name)
    : join(folder, `${id}_${name.slice(-60)}`);
}

/** It syncs even if the file has moved already, since a crash may have come between the rename and its sync. */
export async function fileAsSent(swarm: Swarm, file: OutgoingFile, path: string): Promise<void> {
  const sent = await folderFor(swarm, file.worktree, 'sent');
  if (statOf(path)) renameSync(path, pathIn(sent, file));
  await syncPath(sent);
}

/** From the journal's copy, because the file may be in sent/ by now. */
export async function fileAsFailed(
  swarm: Swarm,
  file: OutgoingFile,
  { failures, others }: Outcome,
): Promise<void> {
  const idLine = `Message id: ${file.id}`;
  const isFree = (path: string): boolean =>
    !statOf(path) || (textAt(`${path}.err`)?.includes(idLine) ?? false);
  const target = pathIn(await folderFor(swarm, file.worktree, 'failed'), file, isFree);
  const lines = failures.map(failureLine);
  if (others.length > 0) lines.push(`These have their copies: ${others.join(', ')}`);
  await writeDurably(`${target}.err`, `${[...lines, idLine].join('\n')}\n`);
  await writeDurably(target, file.text);
}

/** For a file that is no message. The reason is written first, so that whoever sees the file can read why. */
export async function moveToFailed(
  swarm: Swarm,
  file: FileRef & { path: string },
  reason: string,
): Promise<void> {
  const failed = await folderFor(swarm, file.worktree, 'failed');
  const target = pathIn(failed, file, (path) => path === file.path || !statOf(path));
  await writeDurably(`${target}.err`, `${reason}\n`);
  renameSync(file.path, target);
  await syncPath(failed);
}
