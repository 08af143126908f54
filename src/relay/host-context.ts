import type { TeamAccess, TeamLink } from '../broker/team-link.js';
import type { Limits } from '../core/limits.js';
import type { Logger } from '../core/logger.js';
import type { Membership } from '../identity/host-home.js';
import type { Mount, Site } from '../layouts/layout.js';
import type { GatewayClients } from './gateway-clients.js';
import type { Journal } from './journal.js';

/** Enough to reach a mount's files again, even after it has been unmounted. */
export interface MountRef extends Site {
  layout: string;
}

export const refOf = ({ root, layout, options }: MountRef): MountRef => ({ root, layout, options });
export const keyOf = ({ root, layout, options }: MountRef): string => JSON.stringify([layout, root, options]);

export function teamAccessOf(membership: Membership): TeamAccess {
  const {
    team,
    host,
    natsAddress,
    also,
    pin,
    natsJwt: jwt,
    natsSeed: seed,
    signingKeys,
    hubKey,
  } = membership;
  return {
    team,
    login: { addresses: [natsAddress, ...also.nats], pin, jwt, seed },
    signer: host,
    signingKeys,
    hubKey,
  };
}

/** What every part of the relay knows of this host's place in one team. */
export interface HostContext {
  team: string;
  host: string;
  link: TeamLink;
  gateway: GatewayClients;
  journal: Journal;
  /** In the home, for this team's attachments. */
  filesFolder: string;
  log: Logger;
  limits: () => Limits;
  mountAt: (ref: MountRef) => Mount;
}
