import type { Client, Metadata } from '@grpc/grpc-js';
import { PostriderError } from '../core/errors.js';
import { knownGateways, noteGateways } from '../identity/known-gateways.js';
import type { Pass } from '../identity/passes.js';
import { type Route, routesTo } from '../identity/pin.js';
import { GATEWAYS_HEADER } from '../rpc/wire-values.js';
import { Attempt } from './attempt.js';

const HEAD_START_MS = 300;

export interface DialerOptions {
  pass: Pass;
  /** Instead of the pass's. Its pin still holds. */
  addresses: string[];
  isForFirstHub: boolean;
  keepaliveMs: number;
}

/** Finds a gateway that answers, among all that are known, and keeps to it until it fails. */
export class Dialer {
  /** The one in use, or the first to try. */
  address: string;
  readonly #options: DialerOptions;
  #learnt: string[] = [];
  #chosen: Attempt | undefined;
  #attempts: Attempt[] = [];
  #untried: Route[] = [];
  #triedLast: string | undefined;

  constructor(options: DialerOptions) {
    this.#options = options;
    this.address = options.addresses[0] ?? options.pass.address;
  }

  /** A connection that is accepted and never answered would stay "connecting" for ever, so it is replaced. */
  async connected(giveUpAt: number, signal: AbortSignal): Promise<Client> {
    const waitEndsAt = Math.max(
      performance.now() + 100,
      Math.min(giveUpAt, performance.now() + 2 * this.#options.keepaliveMs),
    );
    for (;;) {
      signal.throwIfAborted();
      const client = this.#advance();
      if (client) return client;
      if (performance.now() >= waitEndsAt) break;
      await Promise.race(this.#attempts.map((attempt) => attempt.nextChange()));
    }
    const faults = await Promise.all(this.#attempts.map((attempt) => attempt.fault()));
    this.close();
    // Where an address was tried both ways, the attempt with TLS has the last word.
    const tried = [...new Map(faults)].map(([address, why]) => `${address} (${why})`);
    const who =
      this.#options.isForFirstHub && this.#others().length > 0 ? 'The first hub alone administers. ' : '';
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
    const told = String(metadata.get(GATEWAYS_HEADER)[0] ?? '');
    if (told === '' || told === this.#learnt.join(' ')) return;
    this.#learnt = told.split(' ');
    const { pin } = this.#options.pass;
    if (pin) noteGateways(pin, this.#learnt);
  };

  close(): void {
    this.#chosen?.client.close();
    for (const attempt of this.#attempts) attempt.abandon();
    [this.#chosen, this.#attempts, this.#untried] = [undefined, [], []];
  }

  #advance(): Client | undefined {
    if (this.#chosen?.isReady) return this.#chosen.client;
    if (this.#chosen) this.close();
    const ready = this.#attempts.find(({ isReady }) => isReady);
    if (ready) {
      for (const attempt of this.#attempts) if (attempt !== ready) attempt.abandon();
      [this.#chosen, this.#attempts, this.address] = [ready, [], ready.route.address];
      return ready.client;
    }
    const last = this.#attempts.at(-1);
    if (!last) this.#untried = this.#routes();
    const isDue = !last || last.hasFailed || performance.now() - last.startedAt > HEAD_START_MS;
    const route = isDue ? this.#untried.shift() : undefined;
    if (route) this.#attempts.push(new Attempt(route, this.#options.keepaliveMs));
    return undefined;
  }

  #others(): string[] {
    const { others = [], pin } = this.#options.pass;
    return [...(this.#learnt.length > 0 || !pin ? this.#learnt : (knownGateways(pin) ?? [])), ...others];
  }

  #routes(): Route[] {
    const { pass, addresses, isForFirstHub } = this.#options;
    const first = [pass.address, ...(pass.also ?? [])];
    const all = addresses.length > 0 ? addresses : isForFirstHub ? first : [...first, ...this.#others()];
    const next = all.indexOf(this.#triedLast ?? '') + 1;
    return routesTo([...all.slice(next), ...all], pass.pin);
  }
}
