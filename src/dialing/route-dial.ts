import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { connect, isIP, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { type ConnectionOptions, connect as connectTls, type TLSSocket } from 'node:tls';
import { codeOf, hasCode, messageOf } from '../core/errors.js';
import { shortened } from '../core/text/text.js';
import { tlsErrorIn } from '../identity/pin.js';
import { isUrl, joinAddress, splitAddress } from '../platform/net/address.js';
import type { Proxy } from '../platform/net/proxy.js';
import { streamOf, WEBSOCKET_OPTIONS } from '../platform/net/websocket-stream.js';
import { REFUSAL_HEADER, type Route } from './routes.js';

const LOCAL_NETWORK_HINT =
  'macOS may be denying it the local network: see System Settings, Privacy & Security, Local Network';

/** A hop has answered, and the message says what with. */
class Refusal extends Error {}

export async function secured(socket: Duplex, options: ConnectionOptions): Promise<TLSSocket> {
  const secure = connectTls({ ...options, socket }).on('error', () => undefined);
  await new Promise((resolve, reject) => {
    secure.once('secureConnect', resolve).once('error', reject);
    secure.once('close', () => reject(new Error('it closed the connection')));
  });
  return secure;
}

/** For a proxy or a tunnel, whose certificate is checked as a browser would. */
function securedAsUsual(socket: Duplex, host: string, hop: string): Promise<TLSSocket> {
  const servername = isIP(host) ? undefined : host;
  return secured(socket, { host, servername, ALPNProtocols: ['http/1.1'] }).catch((error: unknown) => {
    if (!/certificate/i.test(messageOf(error))) throw error;
    const advice = 'name a private CA in NODE_EXTRA_CA_CERTS';
    throw new Refusal(`the certificate of ${hop} is not trusted here: ${codeOf(error) ?? ''}; ${advice}`);
  });
}

async function throughProxy(socket: Duplex, { authorization }: Proxy, target: string): Promise<Duplex> {
  const headers = { host: target, ...(authorization && { 'proxy-authorization': authorization }) };
  const asking = request({ method: 'CONNECT', path: target, headers, createConnection: () => socket }).end();
  const [{ statusCode = 0 }] = (await once(asking, 'connect')) as [IncomingMessage];
  if (statusCode < 300) return socket;
  const answer = `HTTP ${statusCode}`;
  if (statusCode === 401 || statusCode === 407)
    throw new Refusal(
      `the proxy ${authorization ? 'refuses the' : 'wants a'} user name and password: ${answer}`,
    );
  throw new Refusal(`the proxy ${statusCode >= 500 ? 'cannot reach it' : 'refuses that'}: ${answer}`);
}

function refusalIn({ statusCode = 0, headers }: IncomingMessage, hop: string): Refusal {
  const said = headers[REFUSAL_HEADER];
  if (said) return new Refusal(shortened(String(said), 200));
  const what = statusCode >= 500 ? 'cannot reach the hub' : 'passes no WebSocket on to the hub';
  return new Refusal(`${hop} ${what}: HTTP ${statusCode}`);
}

async function openWebSocket(socket: Duplex, { address, webSocket }: Route, hop: string): Promise<Duplex> {
  const { WebSocket } = await import('ws');
  const { host, pathname } = new URL(isUrl(address) ? address : `http://${address}`);
  const client = new WebSocket(`ws://${host}${pathname.replace(/\/+$/, '')}${webSocket?.path ?? ''}`, {
    ...WEBSOCKET_OPTIONS,
    headers: { host, ...webSocket?.headers },
    createConnection: () => socket,
  });
  return new Promise((resolve, reject) => {
    client.on('error', reject).once('open', () => resolve(streamOf(client)));
    client.once('unexpected-response', (_request, response) => reject(refusalIn(response, hop)));
    socket.once('close', () => reject(new Error('it closed the connection')));
    if (socket.destroyed) reject(new Error('it closed the connection'));
  });
}

/** Makes a stream of bytes to the hub over one route, and remembers how far it got. NATS and gRPC both ride on it. */
export class RouteDial {
  readonly route: Route;
  /** The hop that it is waiting for. Empty for the hub itself. */
  #hop: string;
  #refusal: string | undefined;

  constructor(route: Route) {
    this.route = route;
    this.#hop = this.#firstHopName;
    if (typeof route.proxy === 'string') this.#refusal = route.proxy;
  }

  /** Without the proxy's credentials. */
  get name(): string {
    const { address, webSocket, proxy } = this.route;
    const via = typeof proxy === 'object' ? `the proxy ${joinAddress(proxy.host, proxy.port)}` : 'a proxy';
    return `${address}${webSocket && !isUrl(address) ? ' by WebSocket' : ''}${proxy ? ` through ${via}` : ''}`;
  }

  /** For `net.connect`. */
  get firstHop(): { host: string; port: number; autoSelectFamilyAttemptTimeout: number } {
    const { address, proxy } = this.route;
    const { host, port } = typeof proxy === 'object' ? proxy : splitAddress(address);
    return { host, port, autoSelectFamilyAttemptTimeout: 1000 };
  }

  /** The whole way, with the pinned TLS. Aborting the signal closes it, also after it has opened. */
  async open(signal: AbortSignal): Promise<Duplex> {
    const [stream, { tls }] = [await this.reach(signal), this.route];
    return tls ? secured(stream, tls) : stream;
  }

  /** Like `open`, as far as where the pinned TLS begins. */
  async reach(signal: AbortSignal): Promise<Duplex> {
    signal.throwIfAborted();
    const socket = connect({ ...this.firstHop, noDelay: true, signal }).on('error', () => undefined);
    await once(socket, 'connect');
    const stream = await this.passHops(socket);
    return 'bytesRead' in stream
      ? stream
      : Object.defineProperty(stream, 'bytesRead', { get: () => socket.bytesRead });
  }

  /** Like `reach`, from a socket to the first hop. */
  async passHops(socket: Socket): Promise<Duplex> {
    socket.on('error', () => undefined);
    try {
      return await this.#pass(socket);
    } catch (error) {
      const why = hasCode(error, 'ABORT_ERR') ? 'no answer' : messageOf(error);
      this.#refusal = error instanceof Refusal ? why : this.#atHop(why);
      this.#hop = this.#firstHopName;
      socket.destroy();
      throw error;
    }
  }

  /** Why it has failed, with the hop. `why` is what the layer above has seen. */
  reasonFor(why: string): string {
    const isDenied = process.platform === 'darwin' && why.includes('EHOSTUNREACH');
    return this.#refusal ?? `${this.#atHop(why)}${isDenied ? `; ${LOCAL_NETWORK_HINT}` : ''}`;
  }

  get #firstHopName(): string {
    return this.route.proxy ? 'the proxy' : this.#frontName;
  }

  get #frontName(): string {
    return isUrl(this.route.address) ? 'the tunnel' : '';
  }

  #atHop(why: string): string {
    return [this.#hop, tlsErrorIn(why) ?? why].filter(Boolean).join(': ');
  }

  async #pass(socket: Socket): Promise<Duplex> {
    const { address, proxy, webSocket, tls } = this.route;
    const { host, port } = splitAddress(address);
    if (typeof proxy === 'string') throw new Refusal(proxy);
    let stream: Duplex = socket;
    [this.#hop, this.#refusal] = [this.#firstHopName, undefined];
    if (proxy?.usesTls) stream = await securedAsUsual(stream, proxy.host, this.#hop);
    if (proxy) stream = await throughProxy(stream, proxy, joinAddress(host, port));
    this.#hop = this.#frontName;
    if (!webSocket) return stream;
    if (/^https:/i.test(address)) stream = await securedAsUsual(stream, host, this.#hop);
    else if (tls && !isUrl(address)) stream = await secured(stream, { ...tls, ALPNProtocols: ['http/1.1'] });
    stream = await openWebSocket(stream, this.route, this.#hop || 'that port');
    if (isUrl(address)) this.#hop = 'the hub behind the tunnel';
    return stream;
  }
}
