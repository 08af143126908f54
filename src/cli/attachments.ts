import { join, resolve } from 'node:path';
import type { Postrider } from '../client/postrider.js';
import type { Attached, Attachment, TransferOptions } from '../client/types.js';
import { MIB } from '../core/mail/limits.js';
import { printable } from '../core/text/text.js';
import { createFolders } from '../platform/fs/durable-files.js';
import { sentCodeText } from '../core/task/code-text.js';
import { remark } from './output.js';

const REDRAW_MS = 100;
const CLEAR_LINE = '\r\x1b[K';

/** One line on stderr that follows a transfer, at a terminal only. */
export function progressLine(verb: string): TransferOptions['onProgress'] {
  if (!process.stderr.isTTY) return undefined;
  let drawnAt = -Infinity;
  return ({ name, bytes, totalBytes }) => {
    const isDone = bytes >= totalBytes;
    if (!isDone && performance.now() - drawnAt < REDRAW_MS) return;
    drawnAt = performance.now();
    const progress = `${Math.floor((100 * bytes) / Math.max(totalBytes, 1))}% of ${(totalBytes / MIB).toFixed(1)} MiB`;
    process.stderr.write(`${CLEAR_LINE}${verb} ${printable(name)}: ${progress}${isDone ? '\n' : ''}`);
  };
}

/** For a call that may send files and code. */
export const sending = (): TransferOptions => ({
  onProgress: progressLine('Sending'),
  onCodeSent: (sent) => remark(sentCodeText(sent)),
});

export const CODE_HELP = "send this git work tree's commit and uncommitted changes along";

export type Saved<T> = Omit<T, 'attachments'> & { attachments?: (Attachment & { path: string })[] };

/** Downloads the attachments of a message or a task into a folder, and notes where each is. */
export async function withSavedAttachments<T extends Attached>(
  client: Postrider,
  holder: T,
  folder: string,
): Promise<Saved<T>> {
  const attachments = holder.attachments?.map((attachment) => ({
    ...attachment,
    path: resolve(join(folder, attachment.name)),
  }));
  if (attachments) await createFolders(resolve(folder));
  for (const attachment of attachments ?? [])
    await client.download(attachment, attachment.path, { onProgress: progressLine('Saving') });
  return { ...holder, attachments };
}
