import { type ServerConfig, serverConfigText } from '../../broker/server/server-config.js';
import type { TeamAccess } from '../../broker/connection/team-link.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { freePort, joinAddress } from '../../platform/net/address.js';
import { replaceDurably } from '../../platform/fs/durable-files.js';
import { aborted, Scope, within } from '../../platform/async/abort.js';
import { accessTo, type ClusterConfig } from '../cluster/cluster-config.js';
import { type ServerFiles, ServerProcess } from './server-process.js';

export interface PrivateServer {
  files: ServerFiles;
  /** As the hub would run it alone. */
  config: ServerConfig;
  share: ClusterConfig;
  log: Logger;
  signal: AbortSignal;
}

/** Runs a server on a port that no host or hub knows, for as long as some work on the teams' streams takes. */
export async function withPrivateServer<T>(
  { files, config, share, log, signal }: PrivateServer,
  work: (teams: TeamAccess[]) => Promise<T>,
): Promise<T> {
  const address = joinAddress('127.0.0.1', await freePort('127.0.0.1', []));
  const text = serverConfigText({ ...config, address, monitorAddress: undefined, pemFile: undefined });
  await replaceDurably(files.configFile, text, 0o600);
  const server = new ServerProcess(files, log);
  try {
    await within(new Scope([signal]), (waiting) => Promise.race([server.ready, aborted(waiting)]));
    signal.throwIfAborted();
    const plain = { ...share, pin: { ca: [], plain: true } };
    return await work(share.teams.map((team) => accessTo(plain, team, [address])));
  } finally {
    await server.stop();
  }
}
