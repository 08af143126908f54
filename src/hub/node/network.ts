// Where a hub listens, and where others are told to find it.
import { isIP } from 'node:net';
import { hostname, networkInterfaces } from 'node:os';
import { resolve } from 'node:path';
import { z } from 'zod';
import { attempt, PostriderError } from '../../core/errors.js';
import { quoted } from '../../core/text/text.js';
import { FORMAT_VERSION } from '../../core/validate.js';
import {
  freePort,
  isLoopback,
  isUrl,
  joinAddress,
  splitAddress,
  unbracketed,
} from '../../platform/net/address.js';
import type { Settings } from '../../config/settings.js';

const DEFAULT_PORTS = { nats: 4722, grpc: 4723, http: 4724, cluster: 4725 };
const LISTENERS = ['nats', 'grpc', 'http', 'cluster'] as const;
export const PATH_SETTINGS = ['tlsCert', 'tlsKey', 'tlsCa', 'serverDir'] as const;
const EVERY_INTERFACE = ['0.0.0.0', '::'];
const NAME = /^(?![\d.]+$)[a-z\d_]([\w.-]*[a-z\d])?$/i;

/** An IPv6 zone means nothing to another machine, or in a certificate. */
const isHost = (text: string): boolean => (isIP(text) > 0 && !text.includes('%')) || NAME.test(text);

export function hostIn(text: string, flag: string): string {
  if (isHost(unbracketed(text))) return unbracketed(text);
  throw new PostriderError(
    'invalid',
    `${flag} cannot be ${quoted(text)}: give an IP address or a name, with no port`,
  );
}

/** With no slash at its end. Every token holds it, so it may have no password. */
function urlIn(text: string): string {
  const url = isUrl(text) ? attempt(() => new URL(text)) : undefined;
  if (url && url.href === url.origin + url.pathname && !url.pathname.includes(','))
    return url.href.replace(/\/+$/, '');
  throw new PostriderError(
    'invalid',
    '--url must be http(s)://HOST[:PORT][/PATH], with no user, query, fragment or comma',
  );
}

type Listener = (typeof LISTENERS)[number];
const isOnNatsServer = (listener: Listener): boolean => listener === 'nats' || listener === 'cluster';
const eachListener = <T>(make: (listener: Listener) => T): Record<Listener, T> =>
  Object.fromEntries(LISTENERS.map((listener) => [listener, make(listener)])) as Record<Listener, T>;

export const networkSchema = z.object({
  version: z.literal(FORMAT_VERSION),
  listen: z.string(),
  ...eachListener(() => z.int()),
  advertise: z.array(z.string()),
  url: z.string().optional(),
  exposeDashboard: z.boolean().optional(),
  tls: z.boolean().optional(),
  tlsCert: z.string().optional(),
  tlsKey: z.string().optional(),
  tlsCa: z.string().optional(),
  externalServer: z.string().optional(),
  serverDir: z.string().optional(),
});
type NetworkRecord = z.infer<typeof networkSchema>;

/** Tokens and hosts hold the hub's addresses, so each setting keeps its last value unless a new one is given. An empty one unsets it. */
export async function chooseNetwork(
  wanted: Settings['hub'],
  last: NetworkRecord | undefined,
): Promise<HubNetwork> {
  const listen = hostIn(wanted.listen ?? last?.listen ?? '127.0.0.1', '--listen');
  const advertise = (wanted.advertise ?? last?.advertise ?? []).filter(Boolean);
  const record: NetworkRecord = {
    version: FORMAT_VERSION,
    listen,
    ...DEFAULT_PORTS,
    advertise,
    // Tokens that were made under TLS insist on it.
    tls: wanted.tls ?? (last && new HubNetwork(last).needsTls),
  };
  for (const name of LISTENERS) {
    // A hub that picks its ports picks this one too, so that several can share a machine.
    const port =
      wanted[`${name}Port`] ??
      (name === 'cluster' && wanted.natsPort !== undefined && !last
        ? defaultClusterPort(wanted.natsPort)
        : undefined);
    const taken = LISTENERS.map((other) => record[other]);
    if (port === 0) record[name] = last?.[name] ?? (await freePort(listen, taken));
    else record[name] = port ?? last?.[name] ?? record[name];
  }
  for (const name of [...PATH_SETTINGS, 'externalServer'] as const) {
    const value = wanted[name] ?? last?.[name];
    if (value) record[name] = name === 'externalServer' ? hostIn(value, '--external-server') : resolve(value);
  }
  const url = (wanted.url ?? last?.url)?.trim();
  if (url) record.url = urlIn(url);
  if (wanted.exposeDashboard ?? last?.exposeDashboard) record.exposeDashboard = true;
  if (!record.tlsCert !== !record.tlsKey)
    throw new PostriderError('invalid', '--tls-cert and --tls-key go together');
  if (wanted.tlsCa && !record.tlsCert) throw new PostriderError('invalid', '--tls-ca needs --tls-cert');
  if (!record.tlsCert) delete record.tlsCa;
  const network = new HubNetwork(record);
  if (wanted.tls === false && network.needsTls)
    throw new PostriderError(
      'invalid',
      'TLS can be off only for a hub that listens on loopback, advertises nothing else, and has no --url or --tls-cert',
    );
  return network;
}

const defaultClusterPort = (natsPort: number): number | undefined =>
  natsPort === DEFAULT_PORTS.nats ? undefined : 0;

/** Reads `HOST[:GRPC_PORT][,nats=[HOST:]PORT][,http=...][,cluster=...]`. */
function parseAdvertised(text: string, ports: NetworkRecord): Record<Listener, string> {
  const wrong = new PostriderError(
    'invalid',
    `Cannot advertise ${quoted(text)}: write a name or IP that others can dial, and any mapped ports, as in hub.example:14723,nats=14722`,
  );
  const [first = '', ...mappings] = text.split(',').map((part) => part.trim());
  const addressIn = (part: string, fallback: { host?: string; port?: number }) => {
    const written = /^\d+$/.test(part)
      ? { port: Number(part) }
      : /^(\[.+\]|[^:]+):\d{1,5}$/.test(part)
        ? { host: unbracketed(part.replace(/:\d+$/, '')), port: Number(part.split(':').at(-1)) }
        : { host: unbracketed(part) };
    const { host = '', port = 0 } = { ...fallback, ...written };
    if (!isHost(host) || EVERY_INTERFACE.includes(host) || port < 1 || port > 65_535) throw wrong;
    return { host, port };
  };
  const { host, port } = addressIn(first, { port: ports.grpc });
  const addresses = eachListener((listener) =>
    joinAddress(host, listener === 'grpc' ? port : ports[listener]),
  );
  for (const mapping of mappings) {
    const listener = LISTENERS.find((name) => mapping.startsWith(`${name}=`));
    if (!listener) throw wrong;
    const mapped = addressIn(mapping.slice(listener.length + 1), { host, port: ports[listener] });
    addresses[listener] = joinAddress(mapped.host, mapped.port);
  }
  return addresses;
}

/** This machine's likeliest addresses. Those of container bridges are of no use to other machines. */
function ownHosts(): string[] {
  const addresses = Object.entries(networkInterfaces())
    .filter(([name]) => !/^(docker|br-|virbr)/.test(name))
    .flatMap(([, some = []]) => some.filter(({ internal, family }) => !internal && family === 'IPv4'));
  const names = [...addresses.slice(0, 3).map(({ address }) => address), hostname()];
  return names.filter((name) => isHost(name));
}

export class HubNetwork {
  readonly record: NetworkRecord;
  /** For this machine's own processes. */
  readonly local: Record<Listener, string>;
  readonly advertised: Record<Listener, string[]>;

  constructor(record: NetworkRecord) {
    const { listen, advertise, externalServer } = record;
    const isEverywhere = EVERY_INTERFACE.includes(listen);
    this.record = record;
    this.local = eachListener((listener) => {
      const external = isOnNatsServer(listener) ? externalServer : undefined;
      return joinAddress(external ?? (isEverywhere ? '127.0.0.1' : listen), record[listener]);
    });
    const texts = advertise.length > 0 ? advertise : isEverywhere ? ownHosts() : [listen];
    const parsed = texts.map((text) => parseAdvertised(text, record));
    this.advertised = eachListener((listener) => {
      const external = externalServer && isOnNatsServer(listener) ? [this.local[listener]] : [];
      return [...new Set([...parsed.map((addresses) => addresses[listener]), ...external])];
    });
  }

  /** Every name that this hub may be dialled by. */
  get hosts(): string[] {
    const { advertised, local } = this;
    const addresses = [advertised.grpc, ...Object.values(advertised), Object.values(local)].flat();
    return [...new Set(addresses.map((address) => splitAddress(address).host))];
  }

  get needsTls(): boolean {
    const { tls = false, tlsCert, url, listen } = this.record;
    return tls || (tlsCert ?? url) !== undefined || ![listen, ...this.hosts].every(isLoopback);
  }

  listening(listener: Listener): string {
    const { listen, externalServer = listen } = this.record;
    // A server on another machine has neither this one's address nor its loopback.
    const isElsewhere =
      isOnNatsServer(listener) && !isLoopback(externalServer) && !EVERY_INTERFACE.includes(listen);
    return joinAddress(isElsewhere ? externalServer : listen, this.record[listener]);
  }
}
