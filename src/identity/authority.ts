// The hub's own certificate authority. The library is slow to load, so only a hub that needs it imports this.
import 'reflect-metadata';
import { webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';
import { DAY } from '../core/text/duration.js';
import type { Authority } from './nats-keys.js';
import { HUB_NAME, pemOf } from './pin.js';

const { subtle } = webcrypto;
const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
/** Tokens pin it, so it must outlast them all. */
const AUTHORITY_LIFE_MS = 100 * 365 * DAY;
/** For clients whose clocks are behind. */
const BACKDATED_MS = 7 * DAY;

const newKeys = (): Promise<webcrypto.CryptoKeyPair> =>
  subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
const exported = async (key: webcrypto.CryptoKey): Promise<string> =>
  Buffer.from(await subtle.exportKey('pkcs8', key)).toString('base64');
const validFor = (ms: number) => ({
  notBefore: new Date(Date.now() - BACKDATED_MS),
  notAfter: new Date(Date.now() + ms),
  signingAlgorithm: ALGORITHM,
});

export async function newAuthority(): Promise<Authority> {
  const keys = await newKeys();
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: 'CN=Postrider CA',
    keys,
    ...validFor(AUTHORITY_LIFE_MS),
    extensions: [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
    ],
  });
  return { certificate: certificate.toString('base64'), key: await exported(keys.privateKey) };
}

/** A new key and its certificate, as one PEM text. Hubs also show it to each other as clients. */
export async function issue(authority: Authority, hosts: string[], lifeMs: number): Promise<string> {
  const [keys, issuer] = [await newKeys(), new x509.X509Certificate(authority.certificate)];
  const names = [...new Set([HUB_NAME, 'localhost', '127.0.0.1', ...hosts])];
  const certificate = await x509.X509CertificateGenerator.create({
    subject: 'CN=Postrider hub',
    issuer: issuer.subject,
    publicKey: keys.publicKey,
    signingKey: await subtle.importKey('pkcs8', Buffer.from(authority.key, 'base64'), ALGORITHM, false, [
      'sign',
    ]),
    ...validFor(lifeMs),
    extensions: [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([
        x509.ExtendedKeyUsage.serverAuth,
        x509.ExtendedKeyUsage.clientAuth,
      ]),
      new x509.SubjectAlternativeNameExtension(
        names.map((value) => ({ type: isIP(value) ? 'ip' : 'dns', value })),
      ),
      await x509.AuthorityKeyIdentifierExtension.create(issuer.publicKey),
    ],
  });
  return pemOf(await exported(keys.privateKey), 'PRIVATE KEY') + pemOf(certificate.toString('base64'));
}
