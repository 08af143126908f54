import { createHash, randomBytes } from 'node:crypto';

export function newSecret(): string {
  return randomBytes(32).toString('base64url');
}

/** Secrets are random and long, so their hashes are safe to publish and to compare in variable time. */
export function hashOf(data: string | Uint8Array): string {
  return createHash('sha256').update(data).digest('base64url');
}

/** One hash for several values, such that no other values give the same one. */
export function digestOf(...values: unknown[]): string {
  return hashOf(JSON.stringify(values));
}

/** A message group that is the same whenever these values are. */
export function groupFrom(...values: unknown[]): string {
  return Buffer.from(digestOf(...values), 'base64url').toString('hex', 0, 12);
}
