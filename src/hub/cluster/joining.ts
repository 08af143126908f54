import { PostriderError } from '../../core/errors.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import { newSecret } from '../../identity/secrets.js';
import { assertReachable } from '../../platform/net/address.js';
import type { JoinedRecord } from '../node/hub-home.js';
import { findServer } from '../server/find-binary.js';
import { hubInfoOf, type HubInfo, type JoiningHubInfo, clusterConfigIn } from './cluster-config.js';
import type { HubContext } from '../node/hub-context.js';

/** Trades an invitation for the cluster config. `natsVia` picks the first hub's NATS addresses that suit the way it was reached. */
export type Joining = (
  info: JoiningHubInfo,
) => Promise<{ configJson: string; natsVia: (first: HubInfo) => string[] }>;

/** Does nothing in a home that has joined. */
export async function joinFirstHub(
  { home, network, settings, log, signal }: HubContext,
  joining: Joining | undefined,
): Promise<Required<JoinedRecord>> {
  // The id is saved first: if the answer is lost, the same invitation works again.
  const record = home.joined.read() ?? { version: FORMAT_VERSION, id: newSecret(), firstNats: [] };
  if (record.share) return { ...record, share: record.share };
  if (!joining)
    throw new PostriderError(
      'invalid',
      `This hub has begun to join another: give it --join again. To make it a hub of its own, delete ${home.joined.path}`,
    );
  const server = network.record.externalServer
    ? undefined
    : await findServer({ settings: settings.hub, log, signal });
  await home.joined.write(record);
  const { configJson, natsVia } = await joining({
    ...hubInfoOf(record.id, network),
    server: server?.version,
  });
  const config = clusterConfigIn(JSON.parse(configJson));
  const joined = { ...record, share: config, firstNats: config.hubs.slice(0, 1).flatMap(natsVia) };
  await home.joined.write(joined);
  await home.network.write({ ...network.record, pin: config.pin });
  await assertReachable("the first hub's NATS", joined.firstNats, 'Open that port, and start this hub again');
  return joined;
}
