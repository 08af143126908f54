import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { cannotListen, splitAddress } from '../platform/address.js';
import { type ServerCertificate, serveWith } from '../platform/tls-server.js';

/** Serves `/healthz` (the process lives) and `/readyz` (it can do its job). Returns the way to stop. */
export async function serveHealth(
  address: string,
  certificate: ServerCertificate | undefined,
  isReady: () => boolean,
): Promise<() => void> {
  const handle: RequestListener = ({ url }, response) => {
    const answer = (status: number, text: string): unknown =>
      response.writeHead(status, { 'content-type': 'text/plain' }).end(`${text}\n`);
    if (url === '/healthz' || (url === '/readyz' && isReady())) answer(200, 'ok');
    else if (url === '/readyz') answer(503, 'the store is away');
    else answer(404, 'This is a Postrider hub. It serves /healthz and /readyz.');
  };
  const server = certificate
    ? serveWith(certificate, (keys) => createTlsServer(keys, handle))
    : createServer(handle);
  try {
    await once(server.listen(splitAddress(address)), 'listening');
  } catch (error) {
    throw cannotListen(address, error, '--http-port');
  }
  return () => {
    server.close();
    server.closeAllConnections();
  };
}
