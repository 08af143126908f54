import type { TeamLink } from '../broker/team-link.js';
import type { Limits } from '../core/limits.js';
import type { Logger } from '../core/logger.js';
import type { Mount } from '../layouts/layout.js';
import type { GatewayClients } from './gateway-clients.js';
import type { Journal } from './journal.js';

/** Enough to reach a mount's files again, even after it has been unmounted. */
export interface MountRef {
  root: string;
  layout: string;
}

/** What every part of the relay knows of this host's place in one team. */
export interface HostContext {
  team: string;
  host: string;
  link: TeamLink;
  gateway: GatewayClients;
  journal: Journal;
  log: Logger;
  limits: () => Limits;
  mountAt: (ref: MountRef) => Mount;
}
