import {
  AuthorizationError,
  connect,
  jwtAuthenticator,
  type NatsConnection,
  UserAuthenticationExpiredError,
} from '@nats-io/transport-node';
import { messageOf, PostriderError } from '../../core/errors.js';
import { NO_TLS, type Pin, type Route, routesTo, tlsErrorIn } from '../../identity/pin.js';
import { aborted, Scope, within } from '../../platform/async/abort.js';
import { firstToSucceed } from '../../platform/async/promises.js';
import { inboxPrefixOf } from '../subjects.js';

export interface NatsLogin {
  /** In order of preference. */
  addresses: string[];
  pin: Pin | undefined;
  jwt: string;
  seed: string;
}

export interface DialOptions {
  /** A `Liveness` will judge the connection, so pings that are late do not end it. */
  isWatched?: boolean;
  /** Allows for a link on which even the handshake takes long. */
  isPatient?: boolean;
  signal?: AbortSignal;
}

/** Never reconnects: whatever was built on a connection dies with it, so nothing stale outlives an outage. */
export async function dial(
  { addresses, pin, jwt, seed }: NatsLogin,
  name: string,
  { isWatched, isPatient, signal }: DialOptions = {},
): Promise<NatsConnection> {
  const errors = new Map<string, string>();
  let reason: string | undefined;
  // The client leaves the socket of an unanswered attempt open, which keeps the process alive for minutes.
  const unanswered = new Set<AbortController>();
  async function attempt({ address, tls }: Route): Promise<NatsConnection> {
    const controller = new AbortController();
    const tlsOptions = tls && { ...tls, handshakeFirst: true, signal: controller.signal };
    unanswered.add(controller);
    try {
      const nats = await connect({
        servers: address,
        tls: tlsOptions ?? null,
        name,
        // At each reload of its config, the server drops clients that named an nkey which is not listed there.
        authenticator: (nonce) => ({
          ...jwtAuthenticator(jwt, Buffer.from(seed))(nonce),
          jwt,
          nkey: undefined,
        }),
        inboxPrefix: inboxPrefixOf(name),
        reconnect: false,
        ignoreClusterUpdates: true,
        timeout: isPatient ? 30_000 : 5000,
        pingInterval: 5000,
        maxPingOut: isWatched ? Infinity : 2,
        noAsyncTraces: true,
      });
      unanswered.delete(controller);
      return nats;
    } catch (cause) {
      if (cause instanceof AuthorizationError || cause instanceof UserAuthenticationExpiredError)
        reason = 'turned_away';
      // Of an address's two attempts, with TLS and without, the error of the wrong one says nothing useful.
      const why = tlsErrorIn(messageOf(cause)) ?? messageOf(cause).replace(/^timeout$/, 'no answer');
      if (!errors.has(address) || ![NO_TLS, 'no answer'].includes(why)) errors.set(address, why);
      throw cause;
    }
  }
  const attempts = routesTo(addresses, pin).map((route) => () => attempt(route));
  try {
    const discard = (late: NatsConnection): void => void late.close();
    const first = firstToSucceed(attempts, { headStartMs: 500, discard });
    const nats = await within(new Scope([signal]), (ended) => Promise.race([first, aborted(ended)]));
    if (nats) return nats;
    first.then(discard, () => undefined);
    throw signal?.reason;
  } catch (cause) {
    const tried = [...new Set(addresses)].map((address) => `${address} (${errors.get(address) ?? ''})`);
    throw new PostriderError('unreachable', `Cannot reach NATS at ${tried.join(', ')}`, { cause, reason });
  } finally {
    for (const controller of unanswered) controller.abort();
  }
}
