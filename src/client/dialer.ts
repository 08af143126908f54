import { createSecureContext } from 'node:tls';
import { Client, connectivityState, credentials, type Metadata } from '@grpc/grpc-js';
import { PostriderError } from '../core/errors.js';
import { knownGateways, noteGateways } from '../identity/known-gateways.js';
import type { Pass } from '../identity/passes.js';
import { type Route, routesTo, tlsFaultIn } from '../identity/pin.js';
import { GATEWAYS_HEADER } from '../rpc/wire-values.js';

const { READY, TRANSIENT_FAILURE } = connectivityState;
const HEAD_START_MS = 300;
/** A wait's timer cannot be stopped, and would keep the process alive. */
const SLICE_MS = 100;

export interface DialerOptions {
  pass: Pass;
  /** Instead of the pass's. Its pin still holds. */
  addresses: string[];
  isForFirstHub: boolean;
  keepaliveMs: number;
}

interface Attempt {
  route: Route;
  client: Client;
  startedAt: number;
}

const stateOf = ({ client }: Attempt): connectivityState => client.getChannel().getConnectivityState(true);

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
      await Promise.race(this.#attempts.map(nextChange));
    }
    const faults = await Promise.all(this.#attempts.map(faultOf));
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
    for (const { client } of this.#attempts) client.close();
    [this.#chosen, this.#attempts, this.#untried] = [undefined, [], []];
  }

  #advance(): Client | undefined {
    if (this.#chosen && stateOf(this.#chosen) === READY) return this.#chosen.client;
    if (this.#chosen) this.close();
    const ready = this.#attempts.find((attempt) => stateOf(attempt) === READY);
    if (ready) {
      for (const { client } of this.#attempts) if (client !== ready.client) client.close();
      [this.#chosen, this.#attempts, this.address] = [ready, [ready], ready.route.address];
      return ready.client;
    }
    const last = this.#attempts.at(-1);
    if (!last) this.#untried = this.#routes();
    const isDue =
      !last || stateOf(last) === TRANSIENT_FAILURE || performance.now() - last.startedAt > HEAD_START_MS;
    const route = isDue ? this.#untried.shift() : undefined;
    if (route) this.#attempts.push({ route, client: this.#newClient(route), startedAt: performance.now() });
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

  #newClient({ address, tls }: Route): Client {
    const { keepaliveMs } = this.#options;
    // Not `createSsl`, which has a list of system CAs of its own, unlike the one that NATS is dialled with.
    const security = tls
      ? credentials.createFromSecureContext(createSecureContext({ ca: tls.ca }), {
          checkServerIdentity: tls.checkServerIdentity,
        })
      : credentials.createInsecure();
    return new Client(`dns:${address}`, security, {
      ...(tls && { 'grpc.ssl_target_name_override': tls.servername }),
      'grpc.keepalive_time_ms': keepaliveMs,
      'grpc.keepalive_timeout_ms': keepaliveMs,
      'grpc.initial_reconnect_backoff_ms': 100,
      'grpc.max_reconnect_backoff_ms': 1000,
      'grpc.max_receive_message_length': -1,
      'grpc.use_local_subchannel_pool': 1,
      'grpc.enable_retries': 0,
      'grpc.enable_http_proxy': 0,
      // It would ask DNS for a TXT record, and wait for the answer.
      'grpc.service_config_disable_resolution': 1,
    });
  }
}

function nextChange(attempt: Attempt): Promise<unknown> {
  return new Promise((resolve) => {
    const state = stateOf(attempt);
    if (state === READY) resolve(undefined);
    else attempt.client.getChannel().watchConnectivityState(state, Date.now() + SLICE_MS, resolve);
  });
}

/** grpc-js tells why it cannot connect only to a call. This one carries no token. */
function faultOf(attempt: Attempt): Promise<[address: string, why: string]> {
  const { route, client } = attempt;
  return new Promise((resolve) => {
    const nothing = (): Buffer => Buffer.alloc(0);
    const options = { deadline: Date.now() + SLICE_MS };
    client.makeUnaryRequest('/grpc.health.v1.Health/Check', nothing, nothing, {}, options, (error) => {
      const details = error?.details ?? '';
      const why = tlsFaultIn(details) ?? /\bE[A-Z_]{5,}\b|Name resolution failed/.exec(details)?.[0];
      resolve([route.address, why ?? 'no answer']);
    });
  });
}
