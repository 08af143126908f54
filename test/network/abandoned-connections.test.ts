import { once } from 'node:events';
import { createRequire } from 'node:module';
import { expect, test, vi } from 'vitest';
import { RouteClient } from '../../dist/client/transport/route-client.js';
import { until } from '../support/wait.js';

// The very object that grpc-js calls.
const net = createRequire(import.meta.url)('node:net');

test('a connection that is dialled after its client has given up does not stay open', async () => {
  const server = net.createServer((socket) => socket.on('error', () => undefined).resume());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const dialled = vi.spyOn(net, 'connect');
  const address = `127.0.0.1:${server.address().port}`;
  const attempt = new RouteClient({ address }, { timeoutMs: 1000, keepaliveMs: 1000 });
  const [options] = await until('the first try', () => dialled.mock.calls[0]);
  attempt.abandon();
  const late = net.connect(options).on('error', () => undefined);
  await new Promise((resolve) => late.once('close', resolve));
  expect(late.destroyed).toBe(true);
  await once(server.close(), 'close');
});
