import { join } from 'node:path';
import { MESSAGE_ID } from '../../core/mail/message-id.js';
import { namesIn } from '../../platform/fs/confined-files.js';
import type { MountLocation, Ticket } from '../port/layout.js';
import { FOLDERS } from './folders.js';

/** The messages whose files are still somewhere in an agent's inbox, by id. A file's name ends in its id. */
export function deliveredTo({ root }: MountLocation, agent: string): Map<string, Ticket> {
  const delivered = new Map<string, Ticket>();
  // In the direction in which files move, so that a moving file is seen somewhere.
  for (const folder of [FOLDERS.new, FOLDERS.inProcess, FOLDERS.completed]) {
    for (const name of namesIn(join(root, agent, ...folder))) {
      const [, id = ''] = /^\d+_\d+_(.+)\.json$/.exec(name) ?? [];
      if (MESSAGE_ID.test(id)) delivered.set(id, { staging: '', staged: '', name });
    }
  }
  return delivered;
}
