import { newHostKeys, publicHalvesOf } from '../broker/accounts.js';
import { AdminClient } from '../client/admin-client.js';
import { hasCode, PostriderError } from '../core/errors.js';
import { type HostHome, type Membership, tokenOf } from '../identity/host-home.js';
import { decodePass } from '../identity/passes.js';
import { hashOf } from '../identity/secrets.js';
import { joinAddress, splitAddress } from '../platform/address.js';

/** Trades an invitation for a place in its team. The host's private keys are made here and stay here. */
export async function joinTeam(home: HostHome, invitation: string, hub: AdminClient): Promise<Membership> {
  const { address, also = [], pin, team, secret } = decodePass('invitation', invitation);
  if (team === '')
    throw new PostriderError('invalid', 'That invitation is for a hub: give it to "postrider hub --join"');
  const existing = home.memberships().find((membership) => membership.team === team);
  if (existing && (await isStillGood(existing))) {
    const advice = 'For a second host on this machine, set POSTRIDER_HOME to another folder';
    throw new PostriderError(
      'already_exists',
      `This home is host ${existing.host} in team ${team} already. ${advice}`,
    );
  }
  // The keys are saved first: if the answer is lost, the same invitation works again with the same keys.
  const fresh = { ...newHostKeys(), invitation: hashOf(secret) };
  const isThis = (attempt: { invitation: string }): boolean => attempt.invitation === fresh.invitation;
  const { joining } = await home.updateHost((host) =>
    host.joining.some(isThis) ? host : { ...host, joining: [...host.joining, fresh] },
  );
  const { signingKeys, natsSeed, secret: hostSecret } = joining.find(isThis) ?? fresh;
  const keys = { signingKeys, natsSeed, secret: hostSecret };
  const { natsAddress, furtherNatsAddresses, ...answer } = await hub.join({
    invitation,
    ...publicHalvesOf(keys),
  });
  if (existing) await home.forgetMountsOf(team);
  const advertised = { grpc: [address, ...also], nats: [natsAddress, ...furtherNatsAddresses] };
  const membership = { ...keys, ...answer, team, pin, ...reachVia(hub.address, advertised) };
  await home.updateHost((host) => ({
    ...host,
    memberships: [...host.memberships.filter((other) => other.team !== team), membership],
    joining: host.joining.filter((attempt) => !isThis(attempt)),
  }));
  return membership;
}

/** The address that has worked comes first. Its host may well be the way to NATS too. */
export function reachVia(worked: string, advertised: { grpc: string[]; nats: string[] }) {
  const { host } = splitAddress(worked);
  const beside = advertised.nats.filter((address) => splitAddress(address).host === host);
  const guessed = advertised.grpc.includes(worked)
    ? []
    : advertised.nats.slice(0, 1).map((address) => joinAddress(host, splitAddress(address).port));
  const [natsAddress = '', ...nats] = new Set([...beside, ...guessed, ...advertised.nats]);
  const grpc = advertised.grpc.filter((address) => address !== worked);
  return { gatewayAddress: worked, natsAddress, also: { grpc, nats } };
}

/** False only on its hub's own word, as after the team was deleted. */
async function isStillGood(membership: Membership): Promise<boolean> {
  const admin = new AdminClient({
    token: tokenOf(membership),
    address: '',
    timeoutMs: 2000,
  });
  try {
    await admin.releaseAgents([]);
    return true;
  } catch (error) {
    return !hasCode(error, 'unauthenticated');
  } finally {
    admin.close();
  }
}
