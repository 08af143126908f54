import type { Command } from 'commander';
import { withClient } from '../access.js';
import { notEmpty, textOrStdin } from '../input.js';
import { example, globalsOf, printResult } from '../output.js';

export function register(program: Command): void {
  program
    .command('respond')
    .description(
      'Answer a question, and return its task to in progress. Exit code 4 means that nothing waits.',
    )
    .argument('<id>', "the question's id, or the waiting task's")
    .argument('[text]', 'the answer (default: stdin)')
    .option('--data <json>', 'any JSON value, to go with the answer', notEmpty)
    .addHelpText('after', example('postrider respond 7 "Use Postgres"'))
    .action((id: string, text: string | undefined, flags: { data?: string }, command: Command) =>
      withClient(command, async (client) => {
        const answer = { body: await textOrStdin(text), dataJson: flags.data };
        const sent = await client.respond(/^\d+$/.test(id) ? Number(id) : id, answer, {
          agent: globalsOf(command).from,
        });
        await printResult(command, sent, sent.id);
      }),
    );
}
