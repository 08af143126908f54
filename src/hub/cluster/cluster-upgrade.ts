// NATS does not promise that a cluster's replication logs can skip series. So no member's store is upgraded in
// place: the first hub takes the streams out into a store of its own, and the cluster forms again.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import pRetry, { type Options } from 'p-retry';
import { seriesOf } from '../../broker/server/server-versions.js';
import { serverInfo } from '../../broker/server/system-link.js';
import { hasCode, messageOf, PostriderError } from '../../core/errors.js';
import { pause } from '../../platform/async/abort.js';
import type { JoinedRecord } from '../node/hub-home.js';
import { setClusterStoreAside, syncTree } from '../server/server-upgrade.js';
import { FIRST_HUB, type ClusterConfig, systemLogin } from './cluster-config.js';
import type { HubNode } from '../node/hub-node.js';
import type { FirstHub } from './cluster.js';
import { versionAtRoute } from './route-version.js';
import { movesOf, movingFolderOf } from './store-move.js';

/** A stream cannot be saved until it has a leader. This allows for a few elections. */
const UNTIL_ELECTED: Options = {
  retries: 19,
  minTimeout: 1000,
  factor: 1,
  shouldRetry: ({ error }) => hasCode(error, 'unreachable'),
};

export async function upgradeFirstHub(hub: FirstHub): Promise<void> {
  const { node, cluster } = hub;
  const { server, log, signal } = node;
  if (cluster.store === 'single') return server.upgrade(cluster.config());
  const plan = await server.planUpgrade();
  if (!plan) return;
  if (cluster.store === 'saved')
    throw new PostriderError(
      'wrong_state',
      'The store is moving into its cluster. Start the hub without --upgrade-server, and let that finish first',
    );
  const moves = movesOf(hub);
  try {
    await server.run(cluster.config(), FIRST_HUB);
    for (const move of moves) await pRetry(() => move.save(), { ...UNTIL_ELECTED, signal });
    await server.halt();
    server.discardSingleStore();
    await server.runPrivately(plan.next, cluster.config(), async (teams) => {
      for (const [at, access] of teams.entries()) await moves[at]?.restoreAlone(access);
    });
    await syncTree(join(server.folder, 'jetstream'));
  } catch (cause) {
    signal.throwIfAborted();
    throw new PostriderError(
      'wrong_state',
      `The upgrade to nats-server ${plan.next.version} failed: ${messageOf(cause)}. The cluster's store is as it was. Mail waits until you start "postrider hub" here again`,
      { cause },
    );
  }
  await server.choice.remember(plan.next, { leavesCluster: true });
  await finishLeavingCluster(hub);
  log.info({}, `The store is whole on nats-server ${plan.next.version}. Now upgrade the other two hubs`);
}

/** Once `server.json` says `leavesCluster`, there is no way back. After a crash, the next start repeats these steps. */
export async function finishLeavingCluster({ node, cluster }: FirstHub): Promise<void> {
  const { choice, folder } = node.server;
  const record = choice.record.read();
  if (!record?.leavesCluster) return;
  await setClusterStoreAside(folder);
  rmSync(movingFolderOf(node.home), { recursive: true, force: true });
  await cluster.setStore('single');
  // Our own sessions fall back on the other hubs' servers, and would store there what is then thrown away.
  for (let checks = 0; await oldServerIn(cluster.config(), node, record.server.version); checks++) {
    if (checks % 30 === 0)
      node.log.warn({}, 'The streams have left the old cluster. Stop both joined hubs now');
    await pause(1000, node.signal);
    node.signal.throwIfAborted();
  }
  await choice.remember(record.server);
}

/** Names a joined hub whose server is not of the same series as `next`, if there is one. */
async function oldServerIn(config: ClusterConfig, node: HubNode, next: string): Promise<string | undefined> {
  const { ownPem } = await node.certificates();
  for (const hub of config.hubs.filter(({ name }) => name !== FIRST_HUB)) {
    const version = await versionAtRoute(hub, config, ownPem).catch(() => next);
    if (seriesOf(version) !== seriesOf(next)) return `Hub "${hub.name}" still runs nats-server ${version}`;
  }
  return undefined;
}

/** A joined hub starts with an empty store, which loses nothing only while the first hub serves alone. */
export async function upgradeJoinedHub(
  node: HubNode,
  { firstNats, share: config }: Required<JoinedRecord>,
): Promise<void> {
  const { server } = node;
  const plan = await server.planUpgrade();
  if (!plan) return;
  const first = await serverInfo(systemLogin(config, firstNats)).catch(() => undefined);
  if (first?.isClustered !== false)
    throw new PostriderError(
      'wrong_state',
      'Start the first hub with --upgrade-server before this one, and leave it running',
    );
  // It would copy the streams of the old cluster to this one.
  const old = await oldServerIn(config, node, plan.next.version);
  if (old) throw new PostriderError('wrong_state', `${old}. Stop both joined hubs before you upgrade either`);
  await setClusterStoreAside(server.folder);
  await server.choice.remember(plan.next);
}
