import { isSupported } from '../../broker/server-versions.js';
import { PostriderError } from '../../core/errors.js';
import type { Share } from '../share.js';
import type { Station } from '../station.js';
import { versionAtRoute } from './route-greeting.js';

/** Upgrades a hub's server, unless it would then share the teams' streams with an old one that still runs. */
export async function upgradeMember(station: Station, share: Share, name: string | undefined): Promise<void> {
  for (const hub of share.isReplicated ? share.hubs.filter((one) => one.name !== name) : []) {
    const { ownPem } = await station.certificates();
    const version = await versionAtRoute(hub, share, ownPem).catch(() => undefined);
    if (version !== undefined && !isSupported(version))
      throw new PostriderError(
        'wrong_state',
        `Hub "${hub.name}" still runs nats-server ${version}. Stop all three hubs before you upgrade any`,
      );
  }
  await station.server.upgrade(share, name);
}
