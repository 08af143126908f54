import { once } from 'node:events';
import { createServer } from 'node:http';
import { hasCode, messageOf, PostriderError } from '../core/errors.js';
import { joinAddress } from '../platform/address.js';

/** Serves `/healthz` (the process lives) and `/readyz` (it can do its job). Returns the way to stop. */
export async function serveHealth(host: string, port: number, isReady: () => boolean): Promise<() => void> {
  const server = createServer(({ url }, response) => {
    const answer = (status: number, text: string): unknown =>
      response.writeHead(status, { 'content-type': 'text/plain' }).end(`${text}\n`);
    if (url === '/healthz' || (url === '/readyz' && isReady())) answer(200, 'ok');
    else if (url === '/readyz') answer(503, 'the store is away');
    else answer(404, 'This is a Postrider hub. It serves /healthz and /readyz.');
  });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    const why = hasCode(error, 'EADDRINUSE') ? 'the port is in use' : messageOf(error);
    throw new PostriderError(
      'wrong_state',
      `Cannot listen on ${joinAddress(host, port)}: ${why}. Try --http-port`,
    );
  }
  return () => {
    server.close();
    server.closeAllConnections();
  };
}
