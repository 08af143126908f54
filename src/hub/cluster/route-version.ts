import { createInterface } from 'node:readline';
import { connect } from 'node:tls';
import { messageOf, PostriderError } from '../../core/errors.js';
import { tlsOptionsFor } from '../../identity/pin.js';
import { splitAddress } from '../../platform/net/address.js';
import type { HubEntry, ClusterConfig } from './cluster-config.js';

/**
 * The version that a hub's server announces on its cluster port. That port must be open anyway, and asking it
 * also works for an external server, and for a hub of an earlier release.
 */
export async function versionAtRoute(
  { name, cluster: [address = ''] }: HubEntry,
  { authority }: ClusterConfig,
  ownPem: string,
): Promise<string> {
  const trust = tlsOptionsFor({ ca: [authority.certificate] });
  const socket = connect({ ...splitAddress(address), ...trust, key: ownPem, cert: ownPem });
  socket.setTimeout(10_000, () => socket.destroy(new Error('no answer')));
  try {
    for await (const line of createInterface({ input: socket }))
      if (line.startsWith('INFO ')) return (JSON.parse(line.slice(5)) as { version: string }).version;
    throw new Error('it hung up');
  } catch (cause) {
    const message = `The server of hub ${name} at ${address} does not say its version: ${messageOf(cause)}`;
    throw new PostriderError('unreachable', message, { cause });
  } finally {
    socket.destroy();
  }
}
