// NATS does not promise that a cluster's replication logs can skip series. So no member's store is upgraded in
// place: the first hub takes the streams out into a store of its own, and the cluster forms again.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { seriesOf } from '../../broker/server/server-versions.js';
import { greetServer } from '../../broker/server/system-link.js';
import { hasCode, messageOf, PostriderError } from '../../core/errors.js';
import { pause } from '../../platform/async/abort.js';
import type { JoinedRecord } from '../node/hub-home.js';
import { setClusterStoreAside, syncTree } from '../server/server-upgrade.js';
import { FIRST_HUB, type ClusterConfig, systemLogin } from './cluster-config.js';
import type { HubNode } from '../node/hub-node.js';
import type { FormationOptions } from './formation.js';
import { versionAtRoute } from './route-greeting.js';
import { movesOf, movingFolderOf, type StoreMove } from './store-move.js';

type FirstHub = Omit<FormationOptions, 'stewards'>;

/** Enough for a few elections. */
const SAVE_TRIES = 20;

export async function upgradeFirstHub(hub: FirstHub): Promise<void> {
  const { station, cluster } = hub;
  const { server, log, signal } = station;
  if (cluster.store === 'single') return server.upgrade(cluster.share());
  const plan = await server.planUpgrade();
  if (!plan) return;
  if (cluster.store === 'saved')
    throw new PostriderError(
      'wrong_state',
      'The store is moving into its cluster. Start the hub without --upgrade-server, and let that finish first',
    );
  const moves = movesOf(hub);
  try {
    await server.run(cluster.share(), FIRST_HUB);
    for (const move of moves) await saveOnceLed(move, station);
    await server.halt();
    server.discardSingleStore();
    await server.runPrivately(plan.next, cluster.share(), async (teams) => {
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

/** The record of the server has decided it, so this is repeated after a crash. */
export async function finishLeavingCluster({ station, cluster }: FirstHub): Promise<void> {
  const { choice, folder } = station.server;
  const record = choice.record.read();
  if (!record?.leavesCluster) return;
  await setClusterStoreAside(folder);
  rmSync(movingFolderOf(station.home), { recursive: true, force: true });
  await cluster.setStore('single');
  // Our own sessions fall back on the other hubs' servers, and would store there what is then thrown away.
  for (let looks = 0; await oldServerIn(cluster.share(), station, record.server.version); looks++) {
    if (looks % 30 === 0)
      station.log.warn({}, 'The streams have left the old cluster. Stop both joined hubs now');
    await pause(1000, station.signal);
    station.signal.throwIfAborted();
  }
  await choice.remember(record.server);
}

/** Names a joined hub that runs a server of another series than that version's, if there is one. */
async function oldServerIn(
  share: ClusterConfig,
  station: HubNode,
  next: string,
): Promise<string | undefined> {
  const { ownPem } = await station.certificates();
  for (const hub of share.hubs.filter(({ name }) => name !== FIRST_HUB)) {
    const version = await versionAtRoute(hub, share, ownPem).catch(() => next);
    if (seriesOf(version) !== seriesOf(next)) return `Hub "${hub.name}" still runs nats-server ${version}`;
  }
  return undefined;
}

async function saveOnceLed(move: StoreMove, { signal }: HubNode): Promise<void> {
  for (let tries = 1; ; tries++) {
    try {
      await move.save();
      return;
    } catch (error) {
      if (tries === SAVE_TRIES || !hasCode(error, 'unreachable')) throw error;
      await pause(1000, signal);
      signal.throwIfAborted();
    }
  }
}

/** A joined hub starts with an empty store, which loses nothing only while the first hub serves alone. */
export async function upgradeJoinedHub(
  station: HubNode,
  { firstNats, share }: Required<JoinedRecord>,
): Promise<void> {
  const { server } = station;
  const plan = await server.planUpgrade();
  if (!plan) return;
  const first = await greetServer(systemLogin(share, firstNats)).catch(() => undefined);
  if (first?.isClustered !== false)
    throw new PostriderError(
      'wrong_state',
      'Start the first hub with --upgrade-server before this one, and leave it running',
    );
  // It would copy the streams of the old cluster to this one.
  const old = await oldServerIn(share, station, plan.next.version);
  if (old) throw new PostriderError('wrong_state', `${old}. Stop both joined hubs before you upgrade either`);
  await setClusterStoreAside(server.folder);
  await server.choice.remember(plan.next);
}
