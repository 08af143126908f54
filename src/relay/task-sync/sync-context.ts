import type { Settings } from '../../config/settings.js';
import type { MountContext } from '../../layouts/port/mount-context.js';
import type { TaskFiles } from '../../layouts/port/task-files.js';
import type { GatewayClients } from '../gateway-clients.js';
import type { SyncEntries } from './entries.js';

export interface SyncContext extends Pick<MountContext, 'log' | 'store' | 'members' | 'notify'> {
  settings: Settings['relay'];
  gateway: GatewayClients;
}

/** What the scanner, the pusher and the puller of one mount share. */
export interface SyncParts {
  source: TaskFiles;
  entries: SyncEntries;
  context: SyncContext;
  signal: AbortSignal;
}
