import type { Command } from 'commander';
import { HubHome } from '../../hub/hub-home.js';
import { runHub } from '../../hub/hub.js';
import { homeFolder } from '../../platform/environment.js';
import { createLog } from '../../platform/log.js';
import { readSettings, type Settings } from '../../platform/settings.js';
import { port } from '../input.js';
import { untilStopped } from '../lifetime.js';
import { example, printResult } from '../output.js';

export function register(program: Command): void {
  program
    .command('hub')
    .description('Run nats-server and the gateway. Its home is the admin, and a host of every team.')
    .option('--listen <address>', 'a loopback address (default: 127.0.0.1)')
    .option('--nats-port <port>', 'default: as last time, else 4722; 0 picks a free one, once', port)
    .option('--grpc-port <port>', 'likewise, else 4723', port)
    .option('--http-port <port>', 'likewise, else 4724', port)
    .option('--no-download', 'if there is no nats-server, say how to install one instead of fetching it')
    .addHelpText('after', example('postrider hub'))
    .action(async (flags: Partial<Settings['hub']>, command: Command) => {
      const home = new HubHome(homeFolder());
      const settings = readSettings(home.home);
      const download = settings.hub.download && flags.download !== false;
      await runHub({
        home,
        settings: { ...settings, hub: { ...settings.hub, ...flags, download } },
        log: createLog(),
        signal: untilStopped(),
        onReady({ nats, grpc, http }) {
          const ready = { event: 'ready', nats, grpc, http: `http://${http}` };
          const text = `The hub is ready: NATS on ${nats}, gRPC on ${grpc}, health on ${ready.http}/readyz`;
          printResult(command, ready, text).catch(() => undefined);
        },
      });
    });
}
