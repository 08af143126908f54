import { type Inventory, inventoryOf } from '../../broker/inventory.js';
import { type ServerConfig, serverConfigText } from '../../broker/server-config.js';
import { copiesOf } from '../../broker/system-link.js';
import type { Logger } from '../../core/logger.js';
import { freePort, joinAddress } from '../../platform/address.js';
import { replaceDurably } from '../../platform/durable-files.js';
import { aborted, Scope, within } from '../../platform/waiting.js';
import { accessTo, type Share, systemLogin } from '../share.js';
import { type ServerFiles, ServerProcess } from './server-process.js';

export interface Inspection {
  files: ServerFiles;
  /** As the hub would run it. */
  config: ServerConfig;
  share: Share;
  atMs: number;
  log: Logger;
  signal: AbortSignal;
}

/** Runs a server on ports that no host or hub knows, for as long as it takes to see what it finds in the store. */
export async function inspectStore({
  files,
  config,
  share,
  atMs,
  log,
  signal,
}: Inspection): Promise<Inventory> {
  const port = await freePort('127.0.0.1', []);
  const address = joinAddress('127.0.0.1', port);
  const route = joinAddress('127.0.0.1', await freePort('127.0.0.1', [port]));
  // A cluster's member does not start without a route, so it gets one to itself.
  const cluster = config.cluster && { ...config.cluster, address: route, advertised: route, routes: [route] };
  const text = serverConfigText({
    ...config,
    address,
    monitorAddress: undefined,
    pemFile: undefined,
    cluster,
  });
  await replaceDurably(files.configFile, text, 0o600);
  const server = new ServerProcess(files, log);
  try {
    await within(new Scope([signal]), (waiting) => Promise.race([server.ready, aborted(waiting)]));
    signal.throwIfAborted();
    const plain = { ...share, pin: { ca: [], plain: true } };
    const inventory: Inventory = new Map();
    if (cluster) {
      // Without the others it serves no records, and can only say what it has.
      for (const { account, name, lastSequence } of await copiesOf(
        systemLogin(plain, [address]),
        undefined,
        1,
      ))
        inventory.set(`${name} of account ${account}`, `records up to number ${lastSequence}`);
      return inventory;
    }
    for (const team of share.teams)
      for (const entry of await inventoryOf(accessTo(plain, team, [address]), { atMs, signal }))
        inventory.set(...entry);
    return inventory;
  } finally {
    await server.stop();
  }
}
