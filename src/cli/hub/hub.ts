import type { Command } from 'commander';
import { PostriderError } from '../../core/errors.js';
import type { Joining } from '../../hub/cluster/joining.js';
import { HubHome } from '../../hub/node/hub-home.js';
import { runHub } from '../../hub/hub.js';
import type { HubNode } from '../../hub/node/hub-node.js';
import { decodeCredential } from '../../identity/credentials.js';
import { newSecret } from '../../identity/secrets.js';
import { isLoopback, joinAddress, splitAddress } from '../../platform/net/address.js';
import { homeFolder } from '../../config/environment.js';
import { createLog } from '../../config/log.js';
import { readSettings, type Settings } from '../../config/settings.js';
import { reachVia } from '../../host/joining.js';
import { invitedClient, using } from '../access.js';
import { port, repeated, textOrStdin } from '../input.js';
import { untilStopped } from '../signals.js';
import { example, printReady, remark } from '../output.js';
import { serveHub } from './serve.js';

interface Flags extends Partial<Settings['hub']> {
  join?: string;
  prepare?: boolean;
  upgradeServer?: boolean;
}

function joiningWith(invitation: string): Joining {
  if (decodeCredential('invitation', invitation).team !== '')
    throw new PostriderError(
      'invalid',
      'That invitation is for a host. One for a hub comes from "postrider invite NAME --hub"',
    );
  return (info) =>
    using(invitedClient(invitation), async (first) => ({
      configJson: await first.joinHub(invitation, JSON.stringify(info)),
      natsVia(advertised) {
        const { natsAddress, also } = reachVia(first.address, advertised);
        return [natsAddress, ...also.nats];
      },
    }));
}

function describe({ network, usesTls }: HubNode, dashboardKey: string) {
  const { local, advertised, record } = network;
  const scheme = usesTls ? 'https' : 'http';
  const http = `${scheme}://${local.http}`;
  const isOpen = !isLoopback(record.listen);
  const outside = joinAddress(splitAddress(advertised.grpc[0] ?? local.grpc).host, record.http);
  const dashboard = `${scheme}://${isOpen ? outside : local.http}/#key=${dashboardKey}`;
  const { nats, grpc } = local;
  const ready = { event: 'ready', nats, grpc, http, dashboard, tls: usesTls, advertised };
  const lines = [
    `The hub is ready${usesTls ? ', with TLS' : ''}: NATS on ${nats}, gRPC on ${grpc}, health on ${http}/readyz`,
    isOpen
      ? `Open these TCP ports: ${record.nats} (NATS) and ${record.grpc} (gRPC) to hosts, ${record.grpc} to runners, ` +
        `${record.cluster} to the other hubs of a cluster, and ${record.http} (HTTP) if you wish.`
      : 'It serves this machine alone. To open it to others, add --listen 0.0.0.0',
    ...(isOpen
      ? [`Others are told to dial ${advertised.grpc.join(', ')}. To change that, use --advertise.`]
      : []),
    `Dashboard: ${dashboard}`,
  ];
  return { ready, text: lines.join('\n') };
}

export function register(program: Command): void {
  program
    .command('hub')
    .description(
      'Run nats-server, the gateway and the dashboard. Its home is the admin, and a host of every team. It remembers its flags.',
    )
    .option('--listen <address>', 'beyond loopback, everything uses TLS (default: 127.0.0.1)')
    .option(
      '--advertise <address>',
      'where others dial it: HOST[:GRPC_PORT][,nats=[HOST:]PORT][,cluster=...]; repeatable',
      repeated,
    )
    .option('--nats-port <port>', 'default: 4722; 0 picks a free one, once', port)
    .option('--grpc-port <port>', 'default: 4723', port)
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
    .option('--prepare', "make the secrets, write the server's files, and exit")
    .option(
      '--upgrade-server',
      'first move the store to a supported nats-server, keeping a copy to go back to',
    )
    .option('--no-download', 'if there is no nats-server, say how to install one instead of fetching it')
    .addHelpText('after', example('postrider hub --listen 0.0.0.0 --advertise hub.example'))
    .action(async ({ join, prepare, upgradeServer, ...flags }: Flags, command: Command) => {
      const home = new HubHome(homeFolder());
      const settings = readSettings(home.home);
      const download = settings.hub.download && flags.download !== false;
      // Never stored, so a link in an old terminal or log opens nothing.
      const dashboardKey = newSecret();
      await runHub({
        home,
        settings: { ...settings, hub: { ...settings.hub, ...flags, download } },
        joining: join === undefined ? undefined : joiningWith((await textOrStdin(join)).trim()),
        onlyPrepares: prepare,
        upgradesServer: upgradeServer,
        log: createLog(),
        signal: untilStopped(),
        serve: (node, backend) => serveHub(node, backend, dashboardKey),
        onReady(node) {
          const config = `${node.server.folder}/nats-server.conf`;
          const { ready, text } = prepare
            ? { ready: { event: 'prepared', config }, text: `Wrote ${config}` }
            : describe(node, dashboardKey);
          printReady(command, ready, text);
          const { record, advertised } = node.network;
          const isLocal = advertised.grpc.every((one) => isLoopback(splitAddress(one).host));
          if (isLoopback(record.listen) && !isLocal)
            remark(
              `It advertises ${advertised.grpc.join(', ')}, but listens on loopback. Unless a tunnel leads there, add --listen.`,
            );
        },
      });
    });
}
