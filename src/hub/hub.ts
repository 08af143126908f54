import { Gates } from '../board/gates.js';
import { newOperator } from '../broker/accounts.js';
import { PostriderError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { startGateway } from '../gateway/gateway.js';
import { newSecret } from '../identity/secrets.js';
import { newSigningKeys } from '../identity/signatures.js';
import { assertLoopback, freePort } from '../platform/address.js';
import { holdLock } from '../platform/process-lock.js';
import type { Settings } from '../platform/settings.js';
import { aborted } from '../platform/waiting.js';
import { administration } from './administration.js';
import { serveHealth } from './health-endpoint.js';
import { type HubHome, HubIdentity, type HubKeys, type Ports } from './hub-home.js';
import { Registry } from './registry.js';
import { findBinary } from './server/find-binary.js';
import { superviseServer } from './server/supervisor.js';
import { TeamSteward } from './team-steward.js';

const DEFAULT_PORTS = { nats: 4722, grpc: 4723, http: 4724 };

export interface HubOptions {
  home: HubHome;
  settings: Settings;
  log: Logger;
  signal: AbortSignal;
  onReady: (addresses: HubIdentity['addresses']) => void;
}

/** Runs nats-server, the gateway and each team's housekeeping until the signal is aborted. */
export async function runHub({ home, settings, log, signal, onReady }: HubOptions): Promise<void> {
  const { limits } = settings;
  const stops: (() => unknown)[] = [];
  try {
    stops.push(await holdLock(home.lockFolder, `Another hub is already running on ${home.home}`));
    const ports = await choosePorts(home, settings.hub);
    const binary = await findBinary(settings.hub, log, signal);
    const identity = new HubIdentity(await keysIn(home), ports);
    const registry = new Registry(home, identity, settings);
    stops.push(await superviseServer({ binary, folder: home.folder, identity, log }));

    const stewards = new Map<string, TeamSteward>();
    const storage = { ...settings.storage, mailKeepMs: limits.mailKeepMs };
    const stewardOf = (team: string): TeamSteward => {
      const steward =
        stewards.get(team) ??
        new TeamSteward(team, { folder: home.folder, identity, registry, storage, log });
      stewards.set(team, steward);
      return steward;
    };
    stops.push(() => Promise.all([...stewards.values()].map((steward) => steward.close())));
    // A team that cannot be set up keeps trying, and does not keep the others waiting.
    await Promise.allSettled(registry.names().map((team) => stewardOf(team).link.sessionSoon(signal)));

    const gateway = await startGateway({
      address: identity.addresses.grpc,
      directory: () => registry.names().map((team) => identity.accessTo(registry.get(team))),
      messageBytes: limits.messageBytes,
      gates: new Gates(settings.gates, home.home),
      administration: administration({
        identity,
        registry,
        limits,
        stewardOf,
        dismiss: (team) => stewards.delete(team),
        log,
      }),
      log,
    });
    stops.push(gateway.close);
    stops.push(await serveHealth(ports.listen, ports.http, gateway.isReady));
    await rememberPorts(home, ports, log);
    await registry.enrolOwnHome();
    onReady(identity.addresses);
    await aborted(signal);
  } finally {
    for (const stop of stops.reverse()) await stop();
  }
}

async function keysIn(home: HubHome): Promise<HubKeys> {
  const existing = home.keys.read();
  if (existing) return existing;
  if (home.teams().length > 0) {
    throw new PostriderError(
      'wrong_state',
      `${home.keys.path} is missing, and the teams need it: restore it from a backup`,
    );
  }
  const signing = { hub: newSigningKeys(), gateway: newSigningKeys() };
  const keys: HubKeys = {
    version: FORMAT_VERSION,
    operator: await newOperator(),
    ...signing,
    adminSecret: newSecret(),
  };
  await home.keys.write(keys);
  return keys;
}

/** Tokens and hosts hold the hub's addresses, so it keeps its ports unless told otherwise. Port 0 picks one, once. */
async function choosePorts(home: HubHome, wanted: Settings['hub']): Promise<Ports> {
  const last = home.ports.read();
  const listen = wanted.listen ?? last?.listen ?? '127.0.0.1';
  assertLoopback(listen);
  const ports: Ports = { version: FORMAT_VERSION, listen, ...DEFAULT_PORTS };
  for (const name of ['nats', 'grpc', 'http'] as const) {
    const port = wanted[`${name}Port`];
    if (port === 0) ports[name] = last?.[name] ?? (await freePort(listen, [ports.nats, ports.grpc]));
    else ports[name] = port ?? last?.[name] ?? ports[name];
  }
  return ports;
}

async function rememberPorts(home: HubHome, ports: Ports, log: Logger): Promise<void> {
  const last = home.ports.read();
  if (last && (last.listen !== ports.listen || last.nats !== ports.nats || last.grpc !== ports.grpc)) {
    log.warn({}, "The hub's address has changed. Hosts and tokens from before still hold the old one");
  }
  await home.ports.write(ports);
}
