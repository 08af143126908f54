import { setMaxListeners } from 'node:events';
import { promisify } from 'node:util';
import { logVerbosity, Server, setLogVerbosity } from '@grpc/grpc-js';
import { HealthImplementation } from 'grpc-health-check';
import type { TeamAccess } from '../broker/connection/team-link.js';
import { PostriderError } from '../core/errors.js';
import { largestRequestBytes } from '../core/mail/limits.js';
import type { Logger } from '../core/monitoring/logger.js';
import { cannotListen } from '../platform/net/address.js';
import { environment } from '../config/environment.js';
import type { ServerCertificate } from '../platform/net/tls-server.js';
import { aborted, Scope, within } from '../platform/async/abort.js';
import {
  adminService,
  attachmentService,
  mailService,
  mirrorService,
  monitorService,
  taskService,
  teamService,
} from '../rpc/services.js';
import { PING_TIMEOUT_MS } from '../rpc/wire-values.js';
import { adminHandlers, type Administration } from './admin/admin-service.js';
import { attachmentHandlers } from './mail/attachment-service.js';
import { Calls } from './server/calls.js';
import { Connections } from './server/connections.js';
import { listen, namingGateways } from './server/listening.js';
import { mailHandlers } from './mail/mail-service.js';
import { mirrorHandlers } from './tasks/mirror-service.js';
import { monitorHandlers } from './monitor/monitor-service.js';
import { addReflection } from './server/reflection.js';
import type { GatewayContext } from './served-team.js';
import { taskHandlers } from './tasks/task-service.js';
import { teamHandlers } from './requests/team-service.js';
import { ServedTeams } from './auth/served-teams.js';

export interface GatewayOptions extends GatewayContext {
  address: string;
  /** Without one it speaks in the clear, which is for loopback alone. */
  certificate: ServerCertificate | undefined;
  /** The gateways of the hubs that have joined the first. */
  otherGateways: () => string[];
  /** The teams that it may serve. Asked again when a token names a team that it does not know. */
  directory: () => TeamAccess[];
  messageBytes: number;
  /** Only the hub's own gateway has this. */
  administration?: Administration;
  log: Logger;
}

export interface Gateway {
  teams: ServedTeams;
  calls: Calls;
  /** Whether it is in touch with the store. */
  isReady: () => boolean;
  close: () => Promise<void>;
}

export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  const { address, directory, messageBytes, administration, log } = options;
  // grpc-js would print, in a format of its own, the errors that it also hands to us.
  if (!environment('GRPC_VERBOSITY')) setLogVerbosity(logVerbosity.NONE);
  const server = new Server({
    'grpc.max_receive_message_length': largestRequestBytes(messageBytes),
    'grpc.keepalive_time_ms': 10_000,
    'grpc.keepalive_timeout_ms': PING_TIMEOUT_MS,
    interceptors: [namingGateways(options.otherGateways)],
  });
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const calls = new Calls(log, closing.signal);
  const connections = new Connections();
  const teams = new ServedTeams(directory, options, log);
  server.addService(mailService, mailHandlers(calls, teams));
  server.addService(taskService, taskHandlers(calls, teams));
  server.addService(teamService, teamHandlers(calls, teams));
  server.addService(monitorService, monitorHandlers(calls, teams));
  server.addService(mirrorService, mirrorHandlers(calls, teams));
  server.addService(attachmentService, attachmentHandlers(calls, teams, connections));
  if (administration) server.addService(adminService, adminHandlers(calls, teams, administration));

  const services = [
    'MailService',
    'TaskService',
    'TeamService',
    'MonitorService',
    'MirrorService',
    'AttachmentService',
    ...(administration ? ['AdminService'] : []),
  ];
  const served = services.map((name) => `postrider.v1.${name}`);
  const isReady = (): boolean => teams.areAllConnected && !closing.signal.aborted;
  const health = new HealthImplementation();
  const showHealth = (): void => {
    for (const name of ['', ...served]) health.setStatus(name, isReady() ? 'SERVING' : 'NOT_SERVING');
  };
  teams.on('change', showHealth);
  showHealth();
  health.addToServer(server);
  addReflection(server, [...served, 'grpc.health.v1.Health']);

  let stopListening: (() => void) | undefined;
  async function close(): Promise<void> {
    stopListening?.();
    closing.abort(new PostriderError('unreachable', 'The gateway is shutting down'));
    showHealth();
    const drained = promisify(server.tryShutdown.bind(server))();
    await within(new Scope([], 1000), (patience) => Promise.race([drained, aborted(patience)]));
    server.forceShutdown();
    connections.close();
    await teams.close();
  }

  try {
    stopListening = await listen(server, address, options.certificate, connections);
  } catch (cause) {
    await close();
    throw cannotListen(address, cause, '--grpc-port');
  }
  return { teams, calls, isReady, close };
}
