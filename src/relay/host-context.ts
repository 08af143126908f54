import type { TeamLink } from '../broker/connection/team-link.js';
import type { Limits } from '../core/mail/limits.js';
import type { Logger } from '../core/monitoring/logger.js';
import type { HostHome, Membership } from '../config/host-home.js';
import type { Settings } from '../config/settings.js';
import type { MountLocation } from '../layouts/port/layout.js';
import type { Mount } from '../layouts/port/mount.js';
import type { GatewayClients } from './gateway-clients.js';
import type { Journal } from './journal/journal.js';

/** Enough to reach a mount's files again, even after it has been unmounted. */
export interface MountRef extends MountLocation {
  layout: string;
}

export const refOf = ({ root, layout, options }: MountRef): MountRef => ({ root, layout, options });
export const keyOf = ({ root, layout, options }: MountRef): string => JSON.stringify([layout, root, options]);

/** What all parts of one team's relay share. */
export interface HostContext {
  team: string;
  host: string;
  home: HostHome;
  membership: Membership;
  settings: Settings['relay'];
  link: TeamLink;
  gateway: GatewayClients;
  journal: Journal;
  /** The folder in the home that holds this team's attachments. */
  filesFolder: string;
  log: Logger;
  limits: () => Limits;
  nextArrival: () => number;
  /** `Mounts.at`. The inboxes and the spool reach a layout through this, since `Mounts` depends on them. */
  mountAt: (ref: MountRef) => Mount;
}
