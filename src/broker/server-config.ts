import { join } from 'node:path';
import { MIB } from '../core/limits.js';

/** Earlier servers cannot sync each write, or let two racers both win a compare-and-set. */
export const OLDEST_SERVER = '2.10.27';
export const MAX_PAYLOAD = 4 * MIB;

export interface ServerConfig {
  address: string;
  dataFolder: string;
  operatorJwt: string;
  systemAccount: { publicKey: string; jwt: string };
}

/** The text of nats-server's config file. It holds no secret. */
export function serverConfigText({ address, dataFolder, operatorJwt, systemAccount }: ServerConfig): string {
  const quote = (text: string): string => `"${text.replace(/["\\]/g, '\\$&')}"`;
  return `# Written by postrider hub at each start.
listen: ${quote(address)}
max_payload: ${MAX_PAYLOAD}
ping_interval: "20s"
jetstream {
  store_dir: ${quote(dataFolder)}
  sync_interval: always
  # Each stream has its own limit. Without this, the server would reserve all of those against the free disk.
  max_file_store: 1024TB
}
operator: ${quote(operatorJwt)}
system_account: ${quote(systemAccount.publicKey)}
resolver { type: full, dir: ${quote(join(dataFolder, 'accounts'))} }
resolver_preload { ${systemAccount.publicKey}: ${quote(systemAccount.jwt)} }
`;
}
