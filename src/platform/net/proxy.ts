// Which proxy the environment names for a host, by curl's rules.
import { BlockList, isIP } from 'node:net';
import { unescape } from 'node:querystring';
import { attempt } from '../../core/errors.js';
import { isLoopback, unbracketed } from './address.js';

export const PROXY_VARIABLES = [
  ...['https_proxy', 'HTTPS_PROXY', 'http_proxy', 'all_proxy', 'ALL_PROXY'],
  ...['no_proxy', 'NO_PROXY'],
];

export interface Proxy {
  host: string;
  port: number;
  usesTls: boolean;
  /** The value of the Proxy-Authorization header. */
  authorization?: string;
}

const firstSet = (env: NodeJS.ProcessEnv, names: string[]): string | undefined =>
  names.find((name) => env[name]?.trim());
const plainName = (name: string): string => name.toLowerCase().replace(/^\.|\.$/g, '');

function isCoveredBy(entry: string, host: string): boolean {
  if (!isIP(host)) return `.${plainName(host)}`.endsWith(`.${plainName(entry)}`);
  const [network = '', bits] = entry.split('/');
  const [family, allBits] = isIP(host) === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const list = new BlockList();
  attempt(() => list.addSubnet(unbracketed(network), bits ? Number(bits) : allBits, family));
  return list.check(host, family);
}

function isExempt(host: string, env: NodeJS.ProcessEnv): boolean {
  const list = env[firstSet(env, ['no_proxy', 'NO_PROXY']) ?? '']?.trim() ?? '';
  return list === '*' || (list.match(/[^\s,]+/g) ?? []).some((entry) => isCoveredBy(entry, host));
}

/**
 * Undefined if the host is dialled directly. A text says why the proxy that is named cannot be used, and quotes
 * nothing from the variable, which may hold a password.
 */
export function proxyFor(
  host: string,
  { isHttp = false, env = process.env } = {},
): Proxy | string | undefined {
  // What crosses is TLS even under an http:// URL, so HTTPS_PROXY holds for that too.
  const variable = firstSet(env, [
    ...(isHttp ? ['http_proxy'] : []),
    'https_proxy',
    'HTTPS_PROXY',
    'all_proxy',
    'ALL_PROXY',
  ]);
  if (!variable || isLoopback(host) || isExempt(host, env)) return undefined;
  const [, scheme = 'http', rest = ''] = /^(?:(\w+):\/\/)?(.*)$/s.exec(env[variable]?.trim() ?? '') ?? [];
  if (!/^https?$/i.test(scheme)) return `${variable} names a proxy that is neither http:// nor https://`;
  // With no scheme that has a default port, an explicit 80 or 443 is kept.
  const url = attempt(() => new URL(`proxy://${rest}`));
  if (!url?.hostname) return `${variable} is not the URL of a proxy`;
  const usesTls = scheme.toLowerCase() === 'https';
  const login = Buffer.from(unescape(`${url.username}:${url.password}`)).toString('base64');
  return {
    host: unbracketed(url.hostname),
    port: Number(url.port) || (usesTls ? 443 : 1080),
    usesTls,
    ...(url.username && { authorization: `Basic ${login}` }),
  };
}
