import type { Command } from 'commander';
import { howToGetOutputs } from '../../core/task/code-text.js';
import { isFinished } from '../../core/vocabulary.js';
import { withClient } from '../access.js';
import { EXIT } from '../exit-codes.js';
import { duration } from '../input.js';
import { example, globalsOf, printResult, remark } from '../output.js';

export function register(program: Command): void {
  program
    .command('stop')
    .description('Ask a spawned agent to shut down, and then end its process group.')
    .argument('<name>')
    .option('--grace <duration>', 'how long it gets to answer (default: 10s)', duration)
    .option(
      '--wait <duration>',
      'how long to wait for its end after that, before exit code 3 (default: 1m)',
      duration,
    )
    .addHelpText('after', example('postrider stop gpu-trainer --grace 1m'))
    .action(
      (name: string, { grace: graceMs, wait: waitMs }: { grace?: number; wait?: number }, command: Command) =>
        withClient(command, async ({ spawns }) => {
          const task = await spawns.stop(name, { graceMs, waitMs, agent: globalsOf(command).from });
          const { id: taskId, status, outputs, spawn } = task;
          if (isFinished(status))
            return printResult(
              command,
              { name, taskId, status },
              `${name} has ended. ${outputs ? howToGetOutputs(task) : ''}`.trim(),
            );
          remark(
            `Host ${spawn?.host ?? ''} has not ended ${name} yet, and will when its relay can. To give it up now, run "postrider task cancel ${taskId}".`,
          );
          process.exitCode = EXIT.nothing;
        }),
    );
}
