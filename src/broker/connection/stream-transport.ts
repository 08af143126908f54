// The NATS client has no option for a stream of one's own, so this replaces its dialling. Its version is pinned for this.
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import type { ConnectionOptions, NatsConnection } from '@nats-io/transport-node';
import { NatsConnectionImpl, setTransportFactory } from '@nats-io/transport-node/lib/nats-base-client.js';
import { NodeTransport } from '@nats-io/transport-node/lib/node_transport.js';

type Open = () => Promise<Duplex>;

class StreamTransport extends NodeTransport {
  override async dial(): Promise<Socket> {
    // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- the client uses it only as a stream
    const socket = (await (this.options as { open: Open }).open()) as Socket;
    // The client drops every listener as it closes, and a layer underneath may still fail after that.
    const removeAllListeners = socket.removeAllListeners.bind(socket);
    socket.removeAllListeners = (...event) => removeAllListeners(...event).on('error', () => undefined);
    return socket;
  }

  override tlsFirst(): Promise<TLSSocket> {
    // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- likewise
    return this.dial() as Promise<TLSSocket>;
  }
}

/** `open` does the TLS handshake too, if there is one. */
export function connectOver(open: Open, options: ConnectionOptions): Promise<NatsConnection> {
  setTransportFactory({ factory: () => new StreamTransport() });
  return NatsConnectionImpl.connect({ ...options, open } as ConnectionOptions);
}
