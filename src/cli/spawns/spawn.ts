import type { Command } from 'commander';
import { withClient } from '../access.js';
import { CODE_HELP, sending } from '../attachments.js';
import { notEmpty, optionalText } from '../input.js';
import { example, globalsOf, printResult, remark } from '../output.js';
import { untilStopped } from '../signals.js';

interface Flags {
  name?: string;
  host?: string;
  code?: boolean;
  id?: string;
}

export function register(program: Command): void {
  program
    .command('spawn')
    .description('Start an agent on a host that has this profile, and print its name once it has started.')
    .argument('<profile>')
    .argument('[prompt]', 'its first message; - reads stdin')
    .option('--name <name>', "default: the profile's, with a random ending", notEmpty)
    .option('--host <host>', 'default: the one with the most room', notEmpty)
    .option('--code', `${CODE_HELP}; the agent works in a tree of its own`)
    .option('--id <key>', 'an idempotency key: spawning with the same key again starts nothing', notEmpty)
    .addHelpText('after', example('postrider spawn gpu "Find out why the training diverges" --code'))
    .action((profile: string, text: string | undefined, { name, host, code, id }: Flags, command: Command) =>
      withClient(command, async ({ spawns }) => {
        const request = {
          profile,
          name,
          host,
          prompt: await optionalText(text),
          codeFrom: code ? '.' : undefined,
        };
        const options = { ...sending(), agent: globalsOf(command).from, signal: untilStopped() };
        const agent = await spawns.start({ ...request, idempotencyKey: id }, options);
        await printResult(command, agent, agent.name);
        remark(`It runs on host ${agent.host}, as task ${agent.taskId}.`);
      }),
    );
}
