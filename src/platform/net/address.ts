import { randomInt } from 'node:crypto';
import { connect, createServer, isIPv4, isIPv6 } from 'node:net';
import { attempt, hasCode, messageOf, PostriderError } from '../../core/errors.js';
import { quoted } from '../../core/text/text.js';

export function joinAddress(host: string, port: number): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

export const unbracketed = (text: string): string => text.replace(/^\[(.*)\]$/, '$1');

export const isUrl = (address: string): boolean => /^https?:\/\//i.test(address);

/** Reads `host:port`, `[host]:port` or a URL. */
export function splitAddress(address: string): { host: string; port: number } {
  const url = isUrl(address) ? attempt(() => new URL(address)) : undefined;
  if (url)
    return {
      host: unbracketed(url.hostname),
      port: Number(url.port) || (url.protocol === 'https:' ? 443 : 80),
    };
  const [, bracketed, bare, port] = /^(?:\[([^\]]+)\]|([^:/\s]+)):(\d{1,5})$/.exec(address) ?? [];
  const host = bracketed ?? bare;
  if (host !== undefined && Number(port) <= 65_535) return { host, port: Number(port) };
  throw new PostriderError(
    'invalid',
    `${quoted(address)} is not an address: write host:port, or the hub's URL`,
  );
}

export function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIPv4(host) && host.startsWith('127.'));
}

/** Undefined if a connection can be made. */
function whyUnreachable(address: string): Promise<string | undefined> {
  return new Promise((resolve) => {
    const socket = connect({ ...splitAddress(address), timeout: 3000 });
    const end = (why?: string): void => {
      socket.destroy();
      resolve(why);
    };
    socket.once('connect', end).once('timeout', () => end('no answer'));
    socket.once('error', (error: NodeJS.ErrnoException) => end(error.code ?? error.message));
  });
}

export async function assertReachable(what: string, addresses: string[], advice: string): Promise<void> {
  const attempts = addresses.map(async (address) => {
    const why = await whyUnreachable(address);
    if (why !== undefined) throw new Error(`${address} (${why})`);
  });
  await Promise.any(attempts).catch((error: unknown) => {
    const reasons = (error as AggregateError).errors.map(messageOf).join(', ');
    throw new PostriderError('unreachable', `Cannot reach ${what} at ${reasons}. ${advice}`);
  });
}

export function cannotListen(address: string, cause: unknown, flag: string): PostriderError {
  const why =
    hasCode(cause, 'EADDRINUSE') || messageOf(cause).includes('EADDRINUSE')
      ? 'the port is in use'
      : messageOf(cause);
  return new PostriderError('wrong_state', `Cannot listen on ${address}: ${why}. Try ${flag}`, { cause });
}

export function isFree(host: string, port: number): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const server = createServer();
    server.once('error', (error) => {
      if (hasCode(error, 'EADDRINUSE', 'EACCES')) resolve(false);
      else reject(cannotListen(host, error, '--listen'));
    });
    server.listen(port, host, () => server.close(() => resolve(true)));
  });
}

/** Below the ephemeral range, where an outgoing connection could take the port between two runs. */
export async function freePort(host: string, besides: number[]): Promise<number> {
  for (let tries = 0; tries < 100; tries++) {
    const port = randomInt(20_000, 32_000);
    if (!besides.includes(port) && (await isFree(host, port))) return port;
  }
  throw new PostriderError('wrong_state', `Found no free port on ${host}`);
}
