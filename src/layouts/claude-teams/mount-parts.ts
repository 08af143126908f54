import type { MountContext } from '../port/mount-context.js';
import type { ClientNames } from './client-names.js';
import type { InboxReader } from './files/inbox-reader.js';
import type { TeamPaths } from './files/paths.js';
import type { Threads } from './threads.js';

/** What the parts of one mount share. */
export interface MountParts {
  paths: TeamPaths;
  context: MountContext;
  threads: Threads;
  names: ClientNames;
  /** One for each file, so that a change is parsed once. */
  readerOf: (clientName: string) => InboxReader;
  /** For the file in which the relay puts that agent's mail. */
  deliveryReaderOf: (clientName: string) => InboxReader;
}
