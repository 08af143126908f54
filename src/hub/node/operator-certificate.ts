// A certificate that the operator supplies, in place of one from the hub's own CA.
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { duplexPair } from 'node:stream';
import { connect, createSecureContext, TLSSocket } from 'node:tls';
import { messageOf, PostriderError } from '../../core/errors.js';
import { type Pin, tlsOptionsFor } from '../../identity/pin.js';
import type { HubNetwork } from './network.js';

/** Each is a few hundred characters of every token. */
const MAX_AUTHORITIES = 3;

const certificatesIn = (pem: string): X509Certificate[] =>
  (pem.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? []).map(
    (one) => new X509Certificate(one),
  );

const covers = (certificate: X509Certificate, host: string): boolean =>
  (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host)) !== undefined;

/** Undefined if the hub has none. */
export function readOperatorCertificate({ record: { tlsCert, tlsKey } }: HubNetwork) {
  if (tlsCert === undefined || tlsKey === undefined) return undefined;
  try {
    const [key, cert] = [readFileSync(tlsKey, 'utf8'), readFileSync(tlsCert, 'utf8')];
    const [leaf] = certificatesIn(cert);
    if (!leaf) throw new Error('the first holds no certificate in PEM form');
    if (!/^-----BEGIN (RSA |EC )?PRIVATE KEY-----/m.test(key) || key.includes('Proc-Type: 4,ENCRYPTED'))
      throw new Error('the second holds no key in PEM form without a passphrase');
    if (!leaf.checkPrivateKey(createPrivateKey(key))) throw new Error("the key is not that certificate's");
    createSecureContext({ key, cert });
    if (Date.parse(leaf.validTo) < Date.now()) throw new Error(`it expired on ${leaf.validTo}`);
    return { leaf, pem: [...new Set([key, cert])].join('\n') };
  } catch (cause) {
    throw new PostriderError(
      'invalid',
      `Cannot use the certificate ${tlsCert} with the key ${tlsKey}: ${messageOf(cause)}`,
    );
  }
}

/** Pins the CA that is given, or else the certificate if it is self-signed. With neither, clients trust their system's CAs. */
export function operatorPin(network: HubNetwork): Pin | undefined {
  const { leaf } = readOperatorCertificate(network) ?? {};
  if (!leaf) return undefined;
  const { tlsCert = '', tlsCa } = network.record;
  const name = network.hosts.find((host) => covers(leaf, host));
  if (name === undefined) {
    const names = leaf.subjectAltName ?? leaf.subject;
    throw new PostriderError('invalid', `${tlsCert} is for ${names}. Name one of those with --advertise`);
  }
  const authorities = tlsCa ? authoritiesIn(tlsCa) : leaf.verify(leaf.publicKey) ? [leaf] : [];
  return { ca: authorities.map(({ raw }) => raw.toString('base64')), name };
}

function authoritiesIn(path: string): X509Certificate[] {
  try {
    const authorities = certificatesIn(readFileSync(path, 'utf8'));
    if (authorities.length > 0 && authorities.length <= MAX_AUTHORITIES) return authorities;
    throw new Error(`it must hold from 1 to ${MAX_AUTHORITIES} certificates, for every token to pin`);
  } catch (cause) {
    throw new PostriderError('invalid', `Cannot use the CA ${path}: ${messageOf(cause)}`);
  }
}

/** Runs a TLS handshake in memory, between a client with that pin and a server with that key and chain. */
export async function assertPinFits(pem: string, pin: Pin): Promise<void> {
  const [near, far] = duplexPair();
  const server = new TLSSocket(far, { isServer: true, key: pem, cert: pem });
  const client = connect({ socket: near, ...tlsOptionsFor(pin) });
  server.on('error', (error: Error) => client.destroy(error));
  try {
    await once(client, 'secureConnect');
  } catch (cause) {
    const advice =
      pin.name === undefined
        ? "Tokens expect the first hub's own CA: leave out --tls-cert"
        : `Tokens expect a certificate for ${pin.name}, from ${pin.ca.length > 0 ? 'the issuer that they pin' : 'a public CA'}: ` +
          'give --tls-cert the whole chain, and name a private root with --tls-ca';
    throw new PostriderError('invalid', `Clients would not trust this hub: ${messageOf(cause)}. ${advice}`);
  } finally {
    client.destroy();
    server.destroy();
  }
}
