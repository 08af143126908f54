import type { Command } from 'commander';
import { homeFolder } from '../../config/environment.js';
import { exclusively, stopService } from '../../service/control.js';
import { ServiceHome } from '../../service/service-home.js';
import { example, printResult } from '../output.js';

export function register(program: Command): void {
  program
    .command('down')
    .description("Stop this home's hub and relay, and remove their service. Keys, mail and mounts stay.")
    .addHelpText('after', example('postrider down'))
    .action(async (_flags: object, command: Command) => {
      const home = new ServiceHome(homeFolder());
      const stopped = await exclusively(home, () => stopService(home));
      const text =
        stopped.length > 0
          ? `Stopped the ${stopped.join(' and the ')}. To go on where they left off: postrider up`
          : `Nothing was running on ${home.home}.`;
      await printResult(command, { stopped }, text);
    });
}
