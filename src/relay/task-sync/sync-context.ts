import type { Settings } from '../../config/settings.js';
import type { MountContext } from '../../layouts/port/mount-context.js';
import type { TaskFiles } from '../../layouts/port/task-files.js';
import type { GatewayClients } from '../gateway-clients.js';
import type { SyncEntries } from './entries.js';

/** What the parts of one mount's `TaskSync` share. */
export interface SyncContext extends Pick<MountContext, 'log' | 'store' | 'members' | 'notify'> {
  settings: Settings['relay'];
  gateway: GatewayClients;
  source: TaskFiles;
  /** See `Mount.codeFolder`. */
  codeFolder: () => string | undefined;
  entries: SyncEntries;
  signal: AbortSignal;
}
