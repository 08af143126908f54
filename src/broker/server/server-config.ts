import { join } from 'node:path';
import { MIB } from '../../core/mail/limits.js';
import { isAtLeast } from './server-versions.js';

/** Earlier servers cannot sync each write, or let two racers both win a compare-and-set. */
export const OLDEST_SERVER = '2.10.27';
export const MAX_PAYLOAD = 4 * MIB;

export interface ServerConfig {
  address: string;
  /** For the server's own health check. */
  monitorAddress?: string;
  dataFolder: string;
  operatorJwt: string;
  systemAccount: { publicKey: string; jwt: string };
  /** A key and its certificates. */
  pemFile?: string;
  cluster?: {
    name: string;
    address: string;
    advertised: string;
    routes: string[];
    pemFile: string;
    caFile: string;
  };
}

const quote = (text: string): string => `"${text.replace(/["\\]/g, '\\$&')}"`;
const keyPair = (pemFile: string): string =>
  `cert_file: ${quote(pemFile)}, key_file: ${quote(pemFile)}, timeout: 30`;

/** A cluster would delete the streams that it found in a single server's store. */
const storeFolderIn = (dataFolder: string, isClustered: boolean): string =>
  isClustered ? join(dataFolder, 'cluster') : dataFolder;

/** Only a certificate of the hubs' own CA opens a route, on loopback too. */
function clusterText(cluster: NonNullable<ServerConfig['cluster']>): string {
  const { name, address, advertised, routes, pemFile, caFile } = cluster;
  return `server_name: ${quote(name)}
cluster {
  name: postrider
  listen: ${quote(address)}
  advertise: ${quote(advertised)}
  no_advertise: true
  routes: [${routes.map((route) => quote(`nats-route://${route}`)).join(', ')}]
  tls { ${keyPair(pemFile)}, ca_file: ${quote(caFile)} }
}`;
}

/** The text of nats-server's config file. It holds no secret. */
export function serverConfigText(config: ServerConfig): string {
  const { address, monitorAddress, dataFolder, operatorJwt, systemAccount, pemFile, cluster } = config;
  const optional = [
    monitorAddress && `http: ${quote(monitorAddress)}`,
    // Otherwise it greets in the clear, and clients believe that greeting.
    pemFile && `tls { ${keyPair(pemFile)}, handshake_first: true }`,
    cluster && clusterText(cluster),
  ];
  return `# Written by postrider hub at each start.
listen: ${quote(address)}
max_payload: ${MAX_PAYLOAD}
ping_interval: "20s"
# A record may take minutes to cross a slow link. Pings, not this, find a client that is gone.
write_deadline: "10m"
authorization { timeout: 30 }
jetstream {
  store_dir: ${quote(storeFolderIn(dataFolder, cluster !== undefined))}
  sync_interval: always
  # Each stream has its own limit. Without this, the server would reserve all of those against the free disk.
  max_file_store: 1024TB
}
operator: ${quote(operatorJwt)}
system_account: ${quote(systemAccount.publicKey)}
# A server that was down during a revocation lets that host in until it has compared notes.
resolver { type: full, dir: ${quote(join(dataFolder, 'accounts'))}, interval: "2s" }
resolver_preload { ${systemAccount.publicKey}: ${quote(systemAccount.jwt)} }
${optional.filter(Boolean).join('\n')}
`;
}

export function differInRoutesOnly(one: string, other: string): boolean {
  const withoutRoutes = (text: string): string => text.replace(/^ {2}routes: .*$/m, '');
  return withoutRoutes(one) === withoutRoutes(other);
}

export function isRecentEnough(version: string): boolean {
  return isAtLeast(version, OLDEST_SERVER);
}
