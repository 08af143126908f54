import type { Metadata } from '@grpc/grpc-js';
import { PostriderError } from '../../core/errors.js';
import { knownGateways, noteGateways } from '../../config/known-gateways.js';
import { gatewayRoutes, type Route } from '../../dialing/routes.js';
import { type Credential, firstHubIn, otherHubsIn } from '../../identity/credentials.js';
import { isUrl } from '../../platform/net/address.js';
import { GATEWAYS_HEADER, URLS_HEADER } from '../../rpc/wire-values.js';
import { RouteClient } from './route-client.js';
import type { SocketTimeouts } from './socket-watch.js';

const HEAD_START_MS = 300;

interface DialerOptions extends SocketTimeouts {
  credential: Credential;
  /** Instead of the credential's. Its pin still holds. */
  addresses: string[];
  isForFirstHub: boolean;
  /** The other gateways and the URLs that answers have named. A client's dialers share it. */
  discovered: string[];
}

/** Finds a gateway that answers, among all that are known, and keeps to it until it fails. */
export class Dialer {
  /** The one in use, or the first to try. */
  address: string;
  readonly #options: DialerOptions;
  #chosen: RouteClient | undefined;
  #attempts: RouteClient[] = [];
  #untried: Route[] = [];
  #triedLast: string | undefined;

  constructor(options: DialerOptions) {
    this.#options = options;
    this.address = options.addresses[0] ?? options.credential.address;
  }

  /** A connection that is accepted and never answered would stay "connecting" for ever, so it is replaced. */
  async connected(giveUpAt: number, signal: AbortSignal): Promise<RouteClient> {
    const stallMs = Math.max(100, Math.min(giveUpAt - performance.now(), 2 * this.#options.keepaliveMs));
    let [waitEndsAt, bytesRead] = [performance.now() + stallMs, 0];
    for (;;) {
      signal.throwIfAborted();
      const chosen = this.#advance();
      if (chosen) return chosen;
      // On a crowded link, each step of the handshake is slow, so any progress extends the wait.
      const bytes = this.#attempts.reduce(
        (sum, { hasFailed, watch }) => sum + (hasFailed ? 0 : watch.bytesRead),
        0,
      );
      if (bytes > bytesRead) [waitEndsAt, bytesRead] = [performance.now() + stallMs, bytes];
      if (performance.now() >= waitEndsAt) break;
      await Promise.race(this.#attempts.map((attempt) => attempt.nextChange()));
    }
    const failures = await Promise.all(this.#attempts.map((attempt) => attempt.failureReason()));
    this.close();
    // Where an address was tried both ways, the attempt with TLS gives the reason.
    const tried = [...new Map(failures)].map(([address, why]) => `${address} (${why})`);
    const who =
      this.#options.isForFirstHub && !this.#others().every(isUrl) ? 'The first hub alone administers. ' : '';
    const advice = tried.some((one) => one.includes('pinned'))
      ? 'That is another hub, or its certificate has a new issuer: check the address, or ask for a new token or invitation'
      : 'Is "postrider hub" running, and its port open?';
    throw new PostriderError(
      'unreachable',
      `Cannot reach the gateway at ${tried.join(', ') || this.address}. ${who}${advice}`,
    );
  }

  /** Its gateway may be cut off from the store while another is not. Calls in flight go on. */
  tryAnother(): void {
    if (!this.#chosen || new Set(this.#routes().map(({ address }) => address)).size < 2) return;
    this.#triedLast = this.address;
    this.close();
  }

  readonly learnFrom = (metadata: Metadata): void => {
    const listed = [GATEWAYS_HEADER, URLS_HEADER].flatMap((name) => metadata.get(name)).join(' ');
    const { discovered, credential } = this.#options;
    if (listed === '' || listed === discovered.join(' ')) return;
    discovered.splice(0, Infinity, ...listed.split(' '));
    if (credential.pin) noteGateways(credential.pin, discovered);
  };

  close(): void {
    this.#chosen?.closeWhenIdle();
    for (const attempt of this.#attempts) attempt.abandon();
    [this.#chosen, this.#attempts, this.#untried] = [undefined, [], []];
  }

  #advance(): RouteClient | undefined {
    if (this.#chosen?.isReady) return this.#chosen;
    if (this.#chosen) this.close();
    const ready = this.#attempts.find(({ isReady }) => isReady);
    if (ready) {
      for (const attempt of this.#attempts) if (attempt !== ready) attempt.abandon();
      [this.#chosen, this.#attempts, this.address] = [ready, [], ready.route.address];
      return ready;
    }
    const last = this.#attempts.at(-1);
    if (!last) this.#untried = this.#routes();
    const isDue = !last || last.hasFailed || performance.now() - last.startedAt > HEAD_START_MS;
    const route = isDue ? this.#untried.shift() : undefined;
    if (route) this.#attempts.push(new RouteClient(route, this.#options));
    return undefined;
  }

  #others(): string[] {
    const { discovered, credential } = this.#options;
    const { pin } = credential;
    return [
      ...(discovered.length > 0 || !pin ? discovered : (knownGateways(pin) ?? [])),
      ...otherHubsIn(credential),
    ];
  }

  #routes(): Route[] {
    const { credential, addresses, isForFirstHub } = this.#options;
    const first = firstHubIn(credential);
    const all = addresses.length > 0 ? addresses : isForFirstHub ? first : [...first, ...this.#others()];
    const next = all.indexOf(this.#triedLast ?? '') + 1;
    return gatewayRoutes([...all.slice(next), ...all], credential.pin);
  }
}
