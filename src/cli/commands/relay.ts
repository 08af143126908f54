import { setFlagsFromString } from 'node:v8';
import type { Command } from 'commander';
import { HostHome } from '../../identity/host-home.js';
import { homeFolder } from '../../platform/environment.js';
import { createLog } from '../../platform/log.js';
import { readSettings } from '../../platform/settings.js';
import { runRelay } from '../../relay/relay.js';
import { untilStopped } from '../lifetime.js';
import { example, printResult } from '../output.js';

export function register(program: Command): void {
  program
    .command('relay')
    .description("Carry mail between this home's mounts and the hub. It notices mounts added while it runs.")
    .addHelpText('after', example('postrider relay'))
    .action(async (_flags: object, command: Command) => {
      // On a roomy machine V8 lets the heap grow to four times what is live. A relay shares its host with the agents.
      setFlagsFromString('--heap-growing-percent=50');
      const home = new HostHome(homeFolder());
      await runRelay({
        home,
        settings: readSettings(home.folder).relay,
        log: createLog(),
        signal: untilStopped(),
        onReady() {
          const hint =
            home.mounts().length === 0 ? ' It has no mounts yet: see "postrider mount --help".' : '';
          printResult(command, { event: 'ready' }, `The relay is running on ${home.folder}.${hint}`).catch(
            () => undefined,
          );
        },
      });
    });
}
