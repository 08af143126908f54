// The NATS client has no option for a stream of one's own, so this replaces its dialling. Its version is pinned for this.
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { TLSSocket } from 'node:tls';
import type { ConnectionOptions, NatsConnection } from '@nats-io/transport-node';
import { NatsConnectionImpl, setTransportFactory } from '@nats-io/transport-node/lib/nats-base-client.js';
import { NodeTransport } from '@nats-io/transport-node/lib/node_transport.js';

type Open = () => Promise<Duplex>;

class StreamTransport extends NodeTransport {
  override dial(): Promise<Socket> {
    return (this.options as { open: Open }).open() as Promise<Socket>;
  }

  override tlsFirst(): Promise<TLSSocket> {
    return this.dial() as Promise<TLSSocket>;
  }
}

/** `open` does the TLS handshake too, if there is one. */
export function connectOver(open: Open, options: ConnectionOptions): Promise<NatsConnection> {
  setTransportFactory({ factory: () => new StreamTransport() });
  return NatsConnectionImpl.connect({ ...options, open } as ConnectionOptions);
}
