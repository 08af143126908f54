import type { Command } from 'commander';
import { fieldsIn } from '../../core/text/json-text.js';
import { withClient } from '../access.js';
import { EXIT } from '../exit-codes.js';
import { duration, notEmpty, priority, taskId, textOrStdin } from '../input.js';
import { untilStopped } from '../signals.js';
import { example, globalsOf, printResult, remark } from '../output.js';

interface Flags {
  wait?: number;
  task?: number;
  priority?: number;
  data?: string;
  id?: string;
}

export function register(program: Command): void {
  program
    .command('ask')
    .description(
      'Send a question, wait for its answer and print that. The task that you hold is waiting meanwhile.',
    )
    .argument('<to>', "an agent, or a queue, whose answer is the task's result")
    .argument('[text]', 'the question (default: stdin)')
    .option('--wait <duration>', 'give up after this long, with exit code 3 (default: never)', duration)
    .option('--task <id>', 'the task that waits, if you hold several', taskId)
    .option('--priority <n>', 'from 0 (first) to 99 (default: 50)', priority)
    .option('--data <json>', 'any JSON value, to go with the question', notEmpty)
    .option(
      '--id <key>',
      'an idempotency key: asking with the same key again waits for the same answer',
      notEmpty,
    )
    .addHelpText('after', example('answer=$(postrider ask lead "Which database?" --wait 10m)'))
    .action((to: string, text: string | undefined, flags: Flags, command: Command) =>
      withClient(command, async (client) => {
        const { task, data: dataJson, id: idempotencyKey, wait: waitMs } = flags;
        const body = await textOrStdin(text);
        const onSent = (id: string): void => remark(`Waiting for ${to} to answer question ${id}.`);
        const answer = await client.ask(
          { to, body, taskId: task, priority: flags.priority, dataJson, idempotencyKey },
          { agent: globalsOf(command).from, waitMs, signal: untilStopped(), onSent },
        );
        if (!answer) {
          remark('No answer in time. The question is closed.');
          process.exitCode = EXIT.nothing;
          return;
        }
        await printResult(command, answer, answer.body.replace(/\n$/, ''));
        if (fieldsIn(answer.dataJson).failed === true) process.exitCode = EXIT.failed;
      }),
    );
}
