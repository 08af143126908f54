// The ways to try a hub. An address is `host:port`, or the URL of a reverse proxy or tunnel in front of a gRPC port.
import { type Pin, type TlsOptions, tlsOptionsFor } from '../identity/pin.js';
import { digestOf } from '../identity/secrets.js';
import { isLoopback, isUrl, splitAddress } from '../platform/net/address.js';
import { type Proxy, proxyFor } from '../platform/net/proxy.js';

/** The WebSockets of a gRPC port. Each carries the bytes of a connection to the port that it is named after. */
export const WEBSOCKET_PATHS = { grpc: '/postrider.ws/grpc', nats: '/postrider.ws/nats' };
export const HOSTS_KEY_HEADER = 'postrider-hosts-key';
/** Says why the hub itself has refused a WebSocket. */
export const REFUSAL_HEADER = 'postrider-refusal';

/** Only hosts know it, so that runners and strangers cannot reach even the greeting of NATS. It is no login. */
export const hostsKeyOf = (hubKey: string): string => digestOf('hosts key', hubKey);

export interface Route {
  address: string;
  /** The pinned TLS, which is innermost. */
  tls?: TlsOptions;
  webSocket?: { path: string; headers?: Record<string, string> };
  /** A text says why the proxy that the environment names cannot be used. */
  proxy?: Proxy | string;
}

/** Where a host finds NATS when that port is shut. */
export interface Gateways {
  addresses: string[];
  hubKey: string;
}

/** Nothing leaves the machine in the clear. A hub that was on loopback may have been opened since, so TLS follows. */
export function directRoutes(addresses: string[], pin: Pin = { ca: [], plain: true }): Route[] {
  const unique = [...new Set(addresses)];
  const local = unique.filter((address) => isLoopback(splitAddress(address).host) && !isUrl(address));
  const tls = tlsOptionsFor(pin);
  return [
    ...(pin.plain ? local : []).map((address) => ({ address })),
    ...unique.map((address) => ({ address, tls })),
  ];
}

/** Whatever the proxy does not carry is tried directly at last. */
function withProxy(routes: Route[]): Route[] {
  const proxied = routes.map((route) => ({
    ...route,
    proxy: proxyFor(splitAddress(route.address).host, { isHttp: /^http:/i.test(route.address) }),
  }));
  return [...proxied, ...routes.filter((_, index) => proxied[index]?.proxy)];
}

export function gatewayRoutes(addresses: string[], pin: Pin | undefined): Route[] {
  const webSocket = { path: WEBSOCKET_PATHS.grpc };
  return withProxy(
    directRoutes(addresses, pin).map((route) => (isUrl(route.address) ? { ...route, webSocket } : route)),
  );
}

/** Without `gateways` they are a hub's, which dials its own servers directly. */
export function natsRoutes({
  addresses,
  pin,
  gateways,
}: {
  addresses: string[];
  pin?: Pin;
  gateways?: Gateways;
}): Route[] {
  const direct = directRoutes(addresses, pin);
  if (!gateways) return direct;
  const webSocket = {
    path: WEBSOCKET_PATHS.nats,
    headers: { [HOSTS_KEY_HEADER]: hostsKeyOf(gateways.hubKey) },
  };
  return withProxy([
    ...direct,
    ...directRoutes(gateways.addresses, pin).map((route) => ({ ...route, webSocket })),
  ]);
}
