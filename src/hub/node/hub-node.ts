import { join } from 'node:path';
import { Gates } from '../../board/gates.js';
import { syncsEachWrite } from '../../broker/server/system-link.js';
import type { PostriderError } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { dashboardRoutes } from '../../dashboard/dashboard.js';
import { gatewayHealth } from '../../dashboard/gateway-health.js';
import { serveHttp } from '../../dashboard/http-server.js';
import type { Administration } from '../../gateway/admin/admin-service.js';
import { type Gateway, startGateway } from '../../gateway/gateway.js';
import { pemOf } from '../../identity/pin.js';
import { newSecret } from '../../identity/secrets.js';
import { replaceDurably } from '../../platform/fs/durable-files.js';
import { Loop } from '../../platform/async/loop.js';
import type { Settings } from '../../config/settings.js';
import { Certificates } from './certificates.js';
import type { HubHome } from './hub-home.js';
import { checkpointFilesOf } from '../checkpoints/checkpoint-files.js';
import type { HubNetwork } from './network.js';
import { HubServer } from '../server/hub-server.js';
import { accessTo, otherGatewaysIn, type ClusterConfig, systemLogin } from '../cluster/cluster-config.js';

const NEW_TEAMS_EVERY_MS = 2000;

export interface HubContext {
  home: HubHome;
  network: HubNetwork;
  settings: Settings;
  log: Logger;
  signal: AbortSignal;
  /** Takes what is to be done at the end. The last comes first. */
  atEnd: (stop: () => unknown) => void;
  /** Ends the hub with that error. */
  fail: (error: PostriderError) => void;
}

/** What every hub has, the first or a joined one: certificates, a server, a gateway and the dashboard. */
export class HubNode {
  readonly home: HubHome;
  readonly network: HubNetwork;
  readonly settings: Settings;
  readonly log: Logger;
  readonly signal: AbortSignal;
  readonly atEnd: HubContext['atEnd'];
  readonly usesTls: boolean;
  readonly server: HubServer;
  /** Never stored, so a link in an old terminal or log opens nothing. */
  readonly dashboardKey = newSecret();
  readonly #trust: Pick<ClusterConfig, 'authority' | 'pin'>;
  #certificates: Promise<Certificates> | undefined;

  constructor(context: HubContext, { authority, pin }: Pick<ClusterConfig, 'authority' | 'pin'>) {
    ({ home: this.home, network: this.network, settings: this.settings } = context);
    ({ log: this.log, signal: this.signal, atEnd: this.atEnd } = context);
    this.#trust = { authority, pin };
    this.usesTls = this.network.needsTls || !pin.plain;
    this.server = new HubServer(this);
    this.atEnd(async () => (await this.#certificates?.catch(() => undefined))?.stop());
    this.atEnd(() => this.server.stop());
  }

  /** A single hub on loopback needs none. */
  certificates(): Promise<Certificates> {
    const { network, log, settings } = this;
    const options = { ...this.#trust, network, log, lifeMs: settings.hub.certificateLife };
    return (this.#certificates ??= Certificates.start(options));
  }

  /** For clients that take a file, such as grpcurl. */
  async publishAuthority(): Promise<void> {
    await replaceDurably(join(this.home.folder, 'ca.pem'), pemOf(this.#trust.authority.certificate), 0o644);
  }

  async serve(share: () => ClusterConfig, nats: string[], administration?: Administration): Promise<Gateway> {
    const { home, network, settings, log } = this;
    const certificate = this.usesTls ? await this.certificates() : undefined;
    const gateway = await startGateway({
      address: network.listening('grpc'),
      certificate,
      otherGateways: () => otherGatewaysIn(share().hubs),
      directory: () => share().teams.map((team) => accessTo(share(), team, nats)),
      messageBytes: share().messageBytes,
      gates: new Gates(settings.gates, home.home),
      syncsEachWrite: () => syncsEachWrite(systemLogin(share(), nats)),
      title: `hub ${network.advertised.grpc[0] ?? network.local.grpc}`,
      usedIdsPath: (access) => checkpointFilesOf(home.folder, access).usedIds,
      administration,
      log,
    });
    this.atEnd(gateway.close);
    // This gateway speaks for the hub in each team, even in one whose clients all use other gateways.
    const run = (): Promise<void> => Promise.resolve().then(() => gateway.teams.followDirectory());
    const opener = new Loop({ job: 'serve new teams', log, run, everyMs: NEW_TEAMS_EVERY_MS });
    this.atEnd(() => opener.stop());
    if (administration) opener.wake();
    const isReady = (): boolean => gateway.isReady() && this.server.isInStep;
    const routes = {
      ...gatewayHealth(gateway, isReady),
      ...dashboardRoutes(gateway.teams, this.dashboardKey),
    };
    this.atEnd(await serveHttp(network.listening('http'), certificate, routes));
    return gateway;
  }
}
