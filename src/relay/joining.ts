import { newHostKeys, publicHalvesOf } from '../broker/accounts.js';
import { AdminClient } from '../client/admin-client.js';
import { hasCode, PostriderError } from '../core/errors.js';
import { type HostHome, type Membership, tokenOf } from '../identity/host-home.js';
import { decodePass } from '../identity/passes.js';
import { hashOf } from '../identity/secrets.js';

/** Trades an invitation for a place in its team. The host's private keys are made here and stay here. */
export async function joinTeam(home: HostHome, invitation: string, hub: AdminClient): Promise<Membership> {
  const { address, team, secret } = decodePass('invitation', invitation);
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
  const answer = await hub.join({ invitation, ...publicHalvesOf(keys) });
  if (existing) await home.forgetMountsOf(team);
  const membership = { ...keys, ...answer, team, gatewayAddress: address };
  await home.updateHost((host) => ({
    ...host,
    memberships: [...host.memberships.filter((other) => other.team !== team), membership],
    joining: host.joining.filter((attempt) => !isThis(attempt)),
  }));
  return membership;
}

/** False only on its hub's own word, as after the team was deleted. */
async function isStillGood(membership: Membership): Promise<boolean> {
  const admin = new AdminClient({
    token: tokenOf(membership),
    address: membership.gatewayAddress,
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
