import { once } from 'node:events';
import { createServer } from 'node:tls';
import { promisify } from 'node:util';
import {
  type Server,
  ServerCredentials,
  ServerInterceptingCall,
  type ServerInterceptor,
} from '@grpc/grpc-js';
import { splitAddress } from '../platform/address.js';
import { type ServerCertificate, serveWith } from '../platform/tls-server.js';
import { GATEWAYS_HEADER } from '../rpc/wire-values.js';

/** Returns the way to take no more connections. */
export async function listen(server: Server, address: string, certificate: ServerCertificate | undefined) {
  if (!certificate) {
    await promisify(server.bindAsync.bind(server))(address, ServerCredentials.createInsecure());
    return undefined;
  }
  // grpc-js cannot change its certificate while it listens, so we end TLS for it.
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  const listener = serveWith(certificate, (keys) =>
    createServer({ ...keys, ALPNProtocols: ['h2'], noDelay: true, handshakeTimeout: 10_000 }, (socket) => {
      injector.injectConnection(socket);
    }),
  ).on('tlsClientError', (_error, socket) => socket.destroy());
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
