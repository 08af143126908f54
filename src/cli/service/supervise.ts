import type { Command } from 'commander';
import { homeFolder } from '../../config/environment.js';
import { ServiceHome } from '../../service/service-home.js';
import { supervise } from '../../service/supervisor.js';
import { untilStopped } from '../signals.js';

export function register(program: Command): void {
  program
    .command('supervise', { hidden: true })
    .description('What the service of "postrider up" runs.')
    .action(() => supervise(new ServiceHome(homeFolder()), untilStopped()));
}
