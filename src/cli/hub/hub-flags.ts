import { Command } from 'commander';
import type { Settings } from '../../config/settings.js';
import { port, repeated } from '../input.js';

export interface HubFlags extends Partial<Settings['hub']> {
  join?: string;
  upgradeServer?: boolean;
}

/** Those that `hub` and `up` share. */
export function addHubFlags(command: Command): Command {
  return command
    .option('--listen <address>', 'beyond loopback, everything uses TLS (default: 127.0.0.1)')
    .option(
      '--advertise <address>',
      'where others dial it: HOST[:GRPC_PORT][,nats=[HOST:]PORT][,cluster=...]; repeatable',
      repeated,
    )
    .option(
      '--url <url>',
      'of a reverse proxy or tunnel in front of the gRPC port: http(s)://HOST[:PORT][/PATH]',
    )
    .option('--expose-dashboard', 'serve the dashboard on the gRPC port too, and so under --url')
    .option('--no-expose-dashboard', 'stop doing that')
    .option('--nats-port <port>', 'default: 4722; 0 picks a free one, once', port)
    .option('--grpc-port <port>', 'the one port that hosts, runners and HTTP calls need; default: 4723', port)
    .option('--http-port <port>', 'for the dashboard, /metrics, /healthz and /readyz; default: 4724', port)
    .option('--cluster-port <port>', 'default: 4725, or a free one if the NATS port is not 4722', port)
    .option('--tls', 'use TLS on loopback too')
    .option('--no-tls', 'stop using it there; tokens and hosts that were made under TLS stop working')
    .option('--tls-cert <file>', "your own certificate chain, in place of one from the hub's CA")
    .option('--tls-key <file>', 'its key')
    .option('--tls-ca <file>', 'its CA, for tokens to pin (default: any that the system trusts)')
    .option('--join <invitation>', 'become one of a cluster of three; "-" reads it from stdin')
    .option('--external-server <host>', 'write the config of nats-server, and leave running it there to you')
    .option(
      '--server-dir <folder>',
      "for the server's config, certificates and store (default: hub/ in the home)",
    )
    .option('--monitor-port <port>', "the server's own monitoring, on 127.0.0.1; not remembered", port)
    .option(
      '--upgrade-server',
      'first move the store to a supported nats-server, keeping a copy to go back to',
    )
    .option('--no-download', 'if there is no nats-server, say how to install one instead of fetching it');
}

/** Leaves out a command's other flags. */
export function hubFlagsIn(flags: object): HubFlags {
  const names = addHubFlags(new Command()).options.map((option) => option.attributeName());
  return Object.fromEntries(Object.entries(flags).filter(([name]) => names.includes(name)));
}
