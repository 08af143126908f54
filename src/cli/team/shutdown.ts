import type { Command } from 'commander';
import { withClient } from '../access.js';
import { EXIT } from '../exit-codes.js';
import { duration, notEmpty } from '../input.js';
import { example, globalsOf, oneLine, printResult, remark } from '../output.js';

export function register(program: Command): void {
  program
    .command('shutdown')
    .description(
      'Ask an agent, or all of its runners, to shut down, and wait for the answer. Exit code 4 means a rejection.',
    )
    .argument('<agent>')
    .option('--reason <text>', 'the body of the request', notEmpty)
    .option('--wait <duration>', 'give up after this long, with exit code 3 (default: never)', duration)
    .addHelpText('after', example('postrider shutdown ci --wait 10m'))
    .action((agent: string, { reason, wait: waitMs }: { reason?: string; wait?: number }, command: Command) =>
      withClient(command, async (client) => {
        const onSent = (id: string): void => remark(`Waiting for ${agent} to answer request ${id}.`);
        const result = await client.shutdown(agent, {
          reason,
          waitMs,
          onSent,
          agent: globalsOf(command).from,
        });
        if (!result) {
          remark(
            `No answer from ${agent} in time, or not from all of its runners. Runners that start later will not get the request.`,
          );
          process.exitCode = EXIT.nothing;
          return;
        }
        const lines = result.responses.map(({ approved, reason: why, instance }) => {
          return `${instance ? `${agent}/${instance}` : agent} ${approved ? 'approved' : 'rejected it'}${why ? `: ${oneLine(why)}` : '.'}`;
        });
        await printResult(command, result, lines.join('\n'));
        if (!result.approved) process.exitCode = EXIT.conflict;
      }),
    );
}
