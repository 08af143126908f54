// Ed25519 through node:crypto, which is a hundred times faster than the NATS key library.
import {
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  sign,
  verify,
} from 'node:crypto';
import { z } from 'zod';

export const keyTextSchema = z.string().regex(/^[\w-]{43}$/, 'is not 32 bytes in base64url');
export const signingKeysSchema = z.object({ public: keyTextSchema, private: keyTextSchema });
export type SigningKeys = z.infer<typeof signingKeysSchema>;

const CURVE = { kty: 'OKP', crv: 'Ed25519' };
const publicKeys = new Map<string, KeyObject>();

export function newSigningKeys(): SigningKeys {
  const { publicKey, privateKey } = generateKeyPairSync('ed25519', {
    publicKeyEncoding: { type: 'spki', format: 'der' },
    privateKeyEncoding: { type: 'pkcs8', format: 'der' },
  });
  const rawKeyIn = (der: Buffer): string => der.subarray(-32).toString('base64url');
  return { public: rawKeyIn(publicKey), private: rawKeyIn(privateKey) };
}

export type Sign = (bytes: Uint8Array) => string;

export function signerFor(keys: SigningKeys): Sign {
  const key = createPrivateKey({ key: { ...CURVE, x: keys.public, d: keys.private }, format: 'jwk' });
  return (bytes) => sign(null, bytes, key).toString('base64url');
}

export function isSignedBy(publicKey: string, bytes: Uint8Array, signature: string): boolean {
  const key =
    publicKeys.get(publicKey) ?? createPublicKey({ key: { ...CURVE, x: publicKey }, format: 'jwk' });
  publicKeys.set(publicKey, key);
  return verify(null, bytes, key, Buffer.from(signature, 'base64url'));
}
