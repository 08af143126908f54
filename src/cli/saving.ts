import { join, resolve } from 'node:path';
import type { Postrider } from '../client/postrider.js';
import type { Attached, Attachment } from '../client/types.js';
import { createFolders } from '../platform/fs/durable-files.js';
import { progressLine } from './progress.js';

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
