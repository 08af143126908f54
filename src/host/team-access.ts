import type { TeamAccess } from '../broker/connection/team-link.js';
import type { Membership } from '../config/host-home.js';

export function teamAccessOf(membership: Membership): TeamAccess {
  const { team, host, natsAddress, gatewayAddress, also, url, pin, signingKeys, hubKey } = membership;
  const login = {
    addresses: [natsAddress, ...also.nats],
    gateways: { addresses: [gatewayAddress, ...also.grpc, ...(url ? [url] : [])], hubKey },
    pin,
    jwt: membership.natsJwt,
    seed: membership.natsSeed,
  };
  return { team, login, signer: host, signingKeys, hubKey };
}
