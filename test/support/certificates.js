// An operator's certificates, and a look at what a port shows.
import 'reflect-metadata';
import { KeyObject, webcrypto } from 'node:crypto';
import { once } from 'node:events';
import { isIP } from 'node:net';
import { connect } from 'node:tls';
import * as x509 from '@peculiar/x509';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const DAY = 86_400_000;

/** For the DNS name or the address `name`, or a CA of that name. Without an issuer it signs itself. */
export async function certify(name, { issuer, isAuthority = false, days = 30 } = {}) {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: `CN=${issuer?.name ?? name}`,
    publicKey: keys.publicKey,
    signingKey: (issuer?.keys ?? keys).privateKey,
    signingAlgorithm: ALGORITHM,
    notBefore: new Date(Date.now() - 2 * DAY),
    notAfter: new Date(Date.now() + days * DAY),
    extensions: [
      isAuthority
        ? new x509.BasicConstraintsExtension(true, undefined, true)
        : new x509.SubjectAlternativeNameExtension([{ type: isIP(name) ? 'ip' : 'dns', value: name }]),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { name, keys, key, cert: `${certificate.toString('pem')}\n` };
}

/** The certificate that a loopback port shows. With `ca`, it must verify. */
export async function shownAt(port, options = {}) {
  const socket = connect({ host: '127.0.0.1', port, rejectUnauthorized: 'ca' in options, ...options });
  try {
    await once(socket, 'secureConnect');
    return socket.getPeerX509Certificate();
  } finally {
    socket.destroy();
  }
}

export const shownBy = ({ ports }, options) =>
  Promise.all([ports.nats, ports.grpc, ports.http].map((port) => shownAt(port, options)));
