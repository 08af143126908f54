import { join } from 'node:path';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Administration } from '../../gateway/admin/admin-service.js';
import { pemOf } from '../../identity/pin.js';
import { writeDurably } from '../../platform/fs/durable-files.js';
import type { Settings } from '../../config/settings.js';
import { Certificates } from './certificates.js';
import type { HubContext } from './hub-context.js';
import type { HubHome } from './hub-home.js';
import type { HubNetwork } from './network.js';
import { HubServer } from '../server/hub-server.js';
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
export class HubNode {
  readonly home: HubHome;
  readonly network: HubNetwork;
  readonly settings: Settings;
  readonly log: Logger;
  readonly signal: AbortSignal;
  readonly atEnd: HubContext['atEnd'];
  readonly usesTls: boolean;
  readonly server: HubServer;
  readonly #trust: Pick<ClusterConfig, 'authority' | 'pin'>;
  #certificates: Promise<Certificates> | undefined;

  constructor(context: HubContext, { authority, pin }: Pick<ClusterConfig, 'authority' | 'pin'>) {
    ({ home: this.home, network: this.network, settings: this.settings } = context);
    ({ log: this.log, signal: this.signal, atEnd: this.atEnd } = context);
    this.#trust = { authority, pin };
    this.usesTls = this.network.needsTls || !pin.plain;
    this.server = new HubServer(context, this);
    this.atEnd(async () => (await this.#certificates?.catch(() => undefined))?.stop());
    this.atEnd(() => this.server.stop());
  }

  /** Made on first use, since a single hub on loopback needs none. */
  certificates(): Promise<Certificates> {
    if (this.#certificates) return this.#certificates;
    const { network, log, settings } = this;
    const lifeMs = settings.hub.certificateLife;
    const certificates = new Certificates({ ...this.#trust, network, log, lifeMs });
    return (this.#certificates = certificates.start().then(() => certificates));
  }

  /** For clients that take a file, such as grpcurl. */
  async publishAuthority(): Promise<void> {
    const pem = pemOf(this.#trust.authority.certificate);
    await writeDurably(join(this.home.folder, 'ca.pem'), pem, { mode: 0o644 });
  }
}
