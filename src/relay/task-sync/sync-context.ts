import type { MountContext } from '../../layouts/port/layout.js';
import type { Settings } from '../../config/settings.js';
import type { GatewayClients } from '../gateway-clients.js';

export interface SyncContext extends Pick<MountContext, 'log' | 'store' | 'members' | 'notify'> {
  settings: Settings['relay'];
  gateway: GatewayClients;
}
