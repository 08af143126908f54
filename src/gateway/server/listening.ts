import { once } from 'node:events';
import { createServer as createPlainServer, type Socket } from 'node:net';
import { createServer } from 'node:tls';
import {
  type Server,
  ServerCredentials,
  ServerInterceptingCall,
  type ServerInterceptor,
} from '@grpc/grpc-js';
import { splitAddress } from '../../platform/net/address.js';
import { type ServerCertificate, serveWith } from '../../platform/net/tls-server.js';
import { GATEWAYS_HEADER } from '../../rpc/wire-values.js';
import type { Connections } from './connections.js';

/** Returns the way to take no more connections. */
export async function listen(
  server: Server,
  address: string,
  certificate: ServerCertificate | undefined,
  connections: Connections,
) {
  // grpc-js shows no connection's socket, and cannot change its certificate, so we listen and end TLS for it.
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  const inject = (socket: Socket): void => injector.injectConnection(socket);
  const listener = certificate
    ? serveWith(certificate, (keys) =>
        createServer({ ...keys, ALPNProtocols: ['h2'], noDelay: true, handshakeTimeout: 10_000 }, inject),
      ).on('tlsClientError', (_error, socket) => socket.destroy())
    : createPlainServer({ noDelay: true }, inject);
  listener.on('connection', connections.add);
  await once(listener.listen(splitAddress(address)), 'listening');
  return (): void => void listener.close();
}

/** So that a client whose token is older than the cluster can fail over. */
export function namingGateways(gateways: () => string[]): ServerInterceptor {
  return (_method, call) =>
    new ServerInterceptingCall(call, {
      sendMetadata(metadata, next) {
        const others = gateways();
        if (others.length > 0) metadata.set(GATEWAYS_HEADER, others.join(' '));
        next(metadata);
      },
    });
}
