import { newHostKeys, publicHalvesOf } from '../broker/server/accounts.js';
import { dial } from '../broker/connection/dial.js';
import { AdminClient } from '../client/admin-client.js';
import { hasCode, messageOf, PostriderError } from '../core/errors.js';
import { type HostHome, type Membership, tokenOf } from '../config/host-home.js';
import { decodeCredential } from '../identity/credentials.js';
import { hashOf } from '../identity/secrets.js';
import { isUrl, joinAddress, splitAddress } from '../platform/net/address.js';
import { pause } from '../platform/async/abort.js';
import { teamAccessOf } from './team-access.js';

/**
 * Trades an invitation for membership of its team. The host's private keys are made here and stay here.
 * Until the hub's NATS has let it in, it can be run again with the same invitation.
 */
export async function joinTeam(home: HostHome, invitation: string, hub: AdminClient): Promise<Membership> {
  const { address, also = [], url, pin, team, secret } = decodeCredential('invitation', invitation);
  if (team === '')
    throw new PostriderError('invalid', 'That invitation is for a hub: give it to "postrider hub --join"');
  const isThis = (attempt: { invitation: string }): boolean => attempt.invitation === hashOf(secret);
  const begun = home.joining().find(isThis);
  const existing = home.memberships().find((other) => other.team === team && other.secret !== begun?.secret);
  // A copy that was refused may become a host of its own.
  if (existing && !home.runs(team).refusal && (await isStillValid(existing))) {
    const advice = 'For a second host on this machine, set POSTRIDER_HOME to another folder';
    throw new PostriderError(
      'already_exists',
      `This home is host ${existing.host} in team ${team} already. ${advice}`,
    );
  }
  // The keys are saved first: if the answer is lost, the same invitation works again with the same keys.
  const fresh = { ...newHostKeys(), invitation: hashOf(secret) };
  const { joining } = await home.updateHost((host) =>
    host.joining.some(isThis) ? host : { ...host, joining: [...host.joining, fresh] },
  );
  const { signingKeys, natsSeed, secret: hostSecret } = joining.find(isThis) ?? fresh;
  const keys = { signingKeys, natsSeed, secret: hostSecret };
  const endAttempt = () =>
    home.updateHost((host) => ({ ...host, joining: host.joining.filter((attempt) => !isThis(attempt)) }));
  const { natsAddress, furtherNatsAddresses, ...answer } = await hub
    .join({ invitation, ...publicHalvesOf(keys) })
    .catch(async (error: unknown) => {
      // The hub has said no, so it has not got these keys.
      if (!begun && hasCode(error, 'unauthenticated', 'already_exists', 'invalid')) await endAttempt();
      throw error;
    });
  if (existing) await home.forgetMountsOf(team);
  const advertised = { grpc: [address, ...also], nats: [natsAddress, ...furtherNatsAddresses] };
  const reach = { ...reachVia(hub.address, advertised), url: isUrl(hub.address) ? hub.address : url };
  const membership = { ...keys, ...answer, team, pin, ...reach };
  await home.updateHost((host) => ({
    ...host,
    memberships: [...host.memberships.filter((other) => other.team !== team), membership],
  }));
  await assertNatsAdmits(membership);
  await endAttempt();
  return membership;
}

async function assertNatsAdmits(membership: Membership): Promise<void> {
  const { login, signer: host } = teamAccessOf(membership);
  // A server turns newcomers away for a moment while it reloads or restarts.
  const secondTry = () => pause(500).then(() => dial(login, host));
  const nats = await dial(login, host)
    .catch(secondTry)
    .catch((cause: unknown) => {
      const advice =
        'Let WebSockets through to the gRPC port, or open the NATS port, and run the same "join" again';
      throw new PostriderError('unreachable', `${messageOf(cause)}. ${advice}`, { cause });
    });
  await nats.close();
}

/** The address that has worked comes first. Its host may well be the way to NATS too. */
export function reachVia(used: string, advertised: { grpc: string[]; nats: string[] }) {
  const worked = isUrl(used) ? (advertised.grpc[0] ?? '') : used;
  const { host } = splitAddress(worked);
  const onSameHost = advertised.nats.filter((address) => splitAddress(address).host === host);
  const guessed = advertised.grpc.includes(worked)
    ? []
    : advertised.nats.slice(0, 1).map((address) => joinAddress(host, splitAddress(address).port));
  const [natsAddress = '', ...nats] = new Set([...onSameHost, ...guessed, ...advertised.nats]);
  const grpc = advertised.grpc.filter((address) => address !== worked);
  return { gatewayAddress: worked, natsAddress, also: { grpc, nats } };
}

/** False only if its hub refuses it, as after the team was deleted. */
async function isStillValid(membership: Membership): Promise<boolean> {
  const admin = new AdminClient({ token: tokenOf(membership), address: '', timeoutMs: 2000 });
  try {
    await admin.releaseAgents([]);
    return true;
  } catch (error) {
    return !hasCode(error, 'unauthenticated');
  } finally {
    admin.close();
  }
}
