import { join } from 'node:path';
import { compareText } from '../../core/text/text.js';
import { statOf } from '../../platform/fs/confined-files.js';

/** A folder's messages, by modification time and then name, with none missing before the last. */
export function oldestFirst(folder: string, messagesIn: (folder: string) => string[]): string[] {
  const first = new Set(messagesIn(folder));
  if (first.size === 0) return [];
  // A listing can miss a file that was added while it ran, and yet show a later one. A second listing
  // has everything older than any file of the first. What is newer than all of those waits for the next.
  const names = messagesIn(folder)
    .flatMap((name) => {
      const stats = statOf(join(folder, name));
      return stats ? [{ name, time: stats.mtimeMs }] : [];
    })
    .sort((a, b) => a.time - b.time || compareText(a.name, b.name))
    .map(({ name }) => name);
  return names.slice(0, names.findLastIndex((name) => first.has(name)) + 1);
}
