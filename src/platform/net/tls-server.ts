import type { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import type { SecureContextOptions, Server } from 'node:tls';

/** A key and its certificate chain in one PEM text, which is replaced before it expires. */
export interface ServerCertificate extends EventEmitter<{ renewed: [] }> {
  readonly pem: string;
}

export const keysOf = ({ pem }: ServerCertificate): SecureContextOptions => ({
  key: pem,
  cert: pem,
  minVersion: 'TLSv1.2',
});

/** Makes a server that shows each renewed certificate to new connections, and keeps its open ones. */
export function serveWith<S extends Server>(
  certificate: ServerCertificate,
  create: (options: SecureContextOptions) => S,
): S {
  const server = create(keysOf(certificate));
  // Once it is closed, a client that never finishes its handshake must not keep the process alive.
  server.on('connection', (socket: Socket) => socket.unref());
  certificate.on('renewed', () => server.setSecureContext(keysOf(certificate)));
  return server;
}
