import type { Postrider } from '../client/postrider.js';
import type { SpawnHostClient } from '../client/spawns/spawn-host-client.js';
import type { Logger } from '../core/monitoring/logger.js';
import type { Mounter } from '../host/agent-names.js';

/** What the spawned agents of one team share on their host. */
export interface SpawnContext {
  sdk: Postrider;
  hub: SpawnHostClient;
  mounter: Mounter;
  log: Logger;
  /** Aborted when the relay stops. The agents run on. */
  signal: AbortSignal;
}
