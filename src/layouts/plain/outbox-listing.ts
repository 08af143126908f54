import { readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { newGroup } from '../../core/message-id.js';
import { compareText } from '../../core/text.js';
import { statOf } from '../../platform/confined-files.js';
import { isLeftover } from '../leftovers.js';
import { fitted, withId } from './folders.js';

function isMessageName(name: string): boolean {
  return /\.json$/i.test(name) && !isLeftover(name);
}

function messageNames(folder: string): string[] {
  const names = readdirSync(folder).filter(isMessageName);
  return names.some((name) => name.includes('\uFFFD')) ? withReadableNames(folder) : names;
}

/** A name that is not UTF-8 cannot be opened through a string, so its file gets one that can. */
function withReadableNames(folder: string): string[] {
  return readdirSync(folder, 'buffer').flatMap((bytes) => {
    const name = bytes.toString();
    if (!isMessageName(name)) return [];
    if (Buffer.from(name).equals(bytes)) return [name];
    const readable = withId(fitted(name), newGroup());
    renameSync(Buffer.concat([Buffer.from(`${folder}/`), bytes]), join(folder, readable));
    return [readable];
  });
}

/** The message files in an outbox, by modification time and then name, with none missing before the last. */
export function listOutbox(folder: string): string[] {
  const first = new Set(messageNames(folder));
  if (first.size === 0) return [];
  // A listing can miss a file that was added while it ran, and yet show a later one. A second listing
  // has everything older than any file of the first. What is newer than all of those waits for the next.
  const names = messageNames(folder)
    .flatMap((name) => {
      const stats = statOf(join(folder, name));
      return stats ? [{ name, time: stats.mtimeMs }] : [];
    })
    .sort((a, b) => a.time - b.time || compareText(a.name, b.name))
    .map(({ name }) => name);
  return names.slice(0, names.findLastIndex((name) => first.has(name)) + 1);
}
