import type { MountContext } from '../../layouts/layout.js';
import type { Settings } from '../../platform/settings.js';
import type { GatewayClients } from '../gateway-clients.js';

export interface MirrorContext extends Pick<MountContext, 'log' | 'memory' | 'members' | 'notify'> {
  settings: Settings['relay'];
  gateway: GatewayClients;
}
