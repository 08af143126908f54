import type { Settings } from '../../config/settings.js';
import type { PostriderError } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { HubHome } from './hub-home.js';
import type { HubNetwork } from './network.js';

export interface HubContext {
  home: HubHome;
  network: HubNetwork;
  settings: Settings;
  log: Logger;
  signal: AbortSignal;
  /** Adds a step to the shutdown. The steps run in reverse order. */
  atEnd: (stop: () => unknown) => void;
  /** Ends the hub with that error. */
  fail: (error: PostriderError) => void;
}
