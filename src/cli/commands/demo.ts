import type { Command } from 'commander';
import { runDemo } from '../demo/demo.js';
import { untilStopped } from '../lifetime.js';
import { example } from '../output.js';

export function register(program: Command): void {
  program
    .command('demo')
    .description(
      'Run a hub, two hosts and two runners in a temporary folder, and show mail and a task crossing.',
    )
    .addHelpText('after', example('postrider demo'))
    .action(() => runDemo({ stayUp: process.stdout.isTTY && process.stdin.isTTY, signal: untilStopped() }));
}
