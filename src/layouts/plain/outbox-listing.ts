import { readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { newGroup } from '../../core/message-id.js';
import { isLeftover } from '../leftovers.js';
import { oldestFirst } from '../oldest-first.js';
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

export const listOutbox = (folder: string): string[] => oldestFirst(folder, messageNames);
