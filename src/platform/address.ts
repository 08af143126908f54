import { randomInt } from 'node:crypto';
import { createServer, isIPv4, isIPv6 } from 'node:net';
import { PostriderError } from '../core/errors.js';
import { quoted } from '../core/text.js';

export function joinAddress(host: string, port: number): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

function isLoopback(host: string): boolean {
  return host === 'localhost' || host === '::1' || (isIPv4(host) && host.startsWith('127.'));
}

/** Tokens and mail would cross the network in the clear. */
export function assertLoopback(host: string): void {
  if (isLoopback(host)) return;
  throw new PostriderError(
    'invalid',
    `Cannot listen on ${quoted(host)}: without TLS, Postrider listens on loopback only. ` +
      'Reach it from other machines through an SSH tunnel.',
  );
}

function isFree(host: string, port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer();
    server.once('error', () => {
      resolve(false);
    });
    server.listen(port, host, () =>
      server.close(() => {
        resolve(true);
      }),
    );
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
