// Looks at the hub's store as an outside program would: with version 2 of the NATS client, and none of our code.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, jwtAuthenticator } from 'nats';

export async function connectAs(world, { jwt, seed, ...options }) {
  const authenticator = jwtAuthenticator(jwt, Buffer.from(seed));
  return world.closeLater(await connect({ servers: world.hub.addresses.nats, authenticator, ...options }));
}

export function connectAsHost(world, { membership }, options) {
  const { natsJwt: jwt, natsSeed: seed, host } = membership;
  return connectAs(world, { jwt, seed, inboxPrefix: `_INBOX_${host}`, ...options });
}

/** With the hub's own credential for the team. */
export async function storeOf(world, team) {
  const { teams } = JSON.parse(readFileSync(join(world.hub.home, 'hub/teams.json'), 'utf8'));
  const nats = await connectAs(world, teams.find(({ name }) => name === team.name).account.owner);
  const manager = await nats.jetstreamManager();
  const state = async (stream) => (await manager.streams.info(stream)).state;
  // The gateway's reader of the queue is always there.
  const readers = async () =>
    (await manager.consumers.list('MAIL').next()).filter(
      ({ config }) => config.filter_subject !== 'mail.tasks.*.*',
    );
  return { nats, manager, state, readers };
}
