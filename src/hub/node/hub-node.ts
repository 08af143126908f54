import { join } from 'node:path';
import type { Administration } from '../../gateway/admin/admin-service.js';
import { pemOf } from '../../identity/pin.js';
import { writeDurably } from '../../platform/fs/durable-files.js';
import { Certificates } from './certificates.js';
import type { HubContext } from './hub-context.js';
import { HubServer, type ServerTls } from '../server/hub-server.js';
import type { ClusterConfig } from '../cluster/cluster-config.js';

/** What a hub gives to its gateway. */
export interface GatewayBackend {
  config: () => ClusterConfig;
  /** The servers to dial, in order of preference. */
  nats: string[];
  /** Only the first hub has this. */
  administration?: Administration;
}

/** What a hub needs from its gateway. */
export interface HubGateway {
  isReady: () => boolean;
  /** Makes it serve the teams that the config lists now. */
  syncTeams: () => void;
}

export interface StartOptions {
  /** Only makes the secrets, and writes the server's files. */
  onlyPrepares?: boolean;
  /** First moves the store to a supported nats-server. */
  upgradesServer?: boolean;
  /** Starts the gateway, and adds its shutdown to `node.atEnd`. */
  serve: (node: HubNode, backend: GatewayBackend) => Promise<HubGateway>;
}

/** What every hub has, whether it is the first or a joined one: certificates and a nats-server. */
export interface HubNode extends HubContext, ServerTls {
  server: HubServer;
}

/** Also writes the CA to a file, for clients that take one, such as grpcurl. */
export async function createNode(
  context: HubContext,
  { authority, pin }: Pick<ClusterConfig, 'authority' | 'pin'>,
): Promise<HubNode> {
  const { home, network, settings, log, atEnd } = context;
  const lifeMs = settings.hub.certificateLife;
  const certificates = new Certificates({ authority, pin, network, log, lifeMs });
  let started: Promise<Certificates> | undefined;
  const tls: ServerTls = {
    usesTls: network.needsTls || !pin.plain,
    certificates: () => (started ??= certificates.start().then(() => certificates)),
  };
  const server = new HubServer({ ...context, ...tls });
  atEnd(async () => (await started?.catch(() => undefined))?.stop());
  atEnd(() => server.stop());
  await writeDurably(join(home.folder, 'ca.pem'), pemOf(authority.certificate), { mode: 0o644 });
  return { ...context, ...tls, server };
}
