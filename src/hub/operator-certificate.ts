// A certificate that the operator supplies, in place of one from the hub's own CA.
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import { messageOf, PostriderError } from '../core/errors.js';
import type { Pin } from '../identity/pin.js';
import type { HubNetwork } from './network.js';

const certificatesIn = (pem: string): X509Certificate[] =>
  (pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).map(
    (one) => new X509Certificate(one),
  );

export const covers = (certificate: X509Certificate, host: string): boolean =>
  (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)) !== undefined;

/** Undefined if the hub has none. */
export function readOperatorCertificate({ record: { tlsCert, tlsKey } }: HubNetwork) {
  if (tlsCert === undefined || tlsKey === undefined) return undefined;
  try {
    const [key, cert] = [tlsKey, tlsCert].map((path) => readFileSync(path, 'utf8'));
    createSecureContext({ key, cert });
    const leaf = new X509Certificate(cert ?? '');
    if (Date.parse(leaf.validTo) < Date.now()) throw new Error(`it expired on ${leaf.validTo}`);
    return { leaf, pem: [...new Set([key, cert])].join('\n') };
  } catch (cause) {
    throw new PostriderError(
      'invalid',
      `Cannot use the certificate ${tlsCert} with the key ${tlsKey}: ${messageOf(cause)}`,
    );
  }
}

/** Its CA if that is given, itself if it signed itself, and else whichever CA the client's system trusts. */
export function operatorPin(network: HubNetwork): Pin | undefined {
  const { leaf } = readOperatorCertificate(network) ?? {};
  if (!leaf) return undefined;
  const { tlsCert = '', tlsCa } = network.record;
  const name = network.hosts.find((host) => covers(leaf, host));
  if (name === undefined) {
    const names = leaf.subjectAltName ?? leaf.subject;
    throw new PostriderError('invalid', `${tlsCert} is for ${names}. Name one of those with --advertise`);
  }
  const authorities = tlsCa
    ? certificatesIn(readFileSync(tlsCa, 'utf8'))
    : leaf.verify(leaf.publicKey)
      ? [leaf]
      : [];
  if (tlsCa && (authorities.length === 0 || authorities.length > 3))
    throw new PostriderError(
      'invalid',
      `${tlsCa} must hold the one to three CA certificates that every token is to pin`,
    );
  return { ca: authorities.map(({ raw }) => raw.toString('base64')), name };
}
