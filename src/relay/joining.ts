import { newHostKeys, publicHalvesOf } from '../broker/accounts.js';
import type { AdminClient } from '../client/admin-client.js';
import { PostriderError } from '../core/errors.js';
import type { HostHome, Membership } from '../identity/host-home.js';
import { decodePass } from '../identity/passes.js';
import { hashOf } from '../identity/secrets.js';

/** Trades an invitation for a place in its team. The host's private keys are made here and stay here. */
export async function joinTeam(home: HostHome, invitation: string, hub: AdminClient): Promise<Membership> {
  const { address, team, secret } = decodePass('invitation', invitation);
  const existing = home.memberships().find((membership) => membership.team === team);
  if (existing) {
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
  const answer = await hub.join({ invitation, ...publicHalvesOf(keys) });
  const membership = { ...keys, ...answer, team, gatewayAddress: address };
  await home.updateHost((host) => ({
    ...host,
    memberships: [...host.memberships.filter((other) => other.team !== team), membership],
    joining: host.joining.filter((attempt) => !isThis(attempt)),
  }));
  return membership;
}
