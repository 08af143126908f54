import { type Command, Option } from 'commander';
import type { Postrider } from '../../client/postrider.js';
import type { OutgoingMessage } from '../../client/types.js';
import { failureLine } from '../../core/mail/failure-notice.js';
import { type DeliveryState, hasReached, SENDABLE_KINDS } from '../../core/vocabulary.js';
import { withClient } from '../access.js';
import { EXIT } from '../exit-codes.js';
import { duration, notEmpty, priority, repeated, textOrStdin } from '../input.js';
import { example, globalsOf, printResult, remark } from '../output.js';
import { CODE_HELP, sending } from '../attachments.js';

const GOALS = ['stored', 'delivered', 'taken', 'done'];

interface Flags extends Pick<OutgoingMessage, 'kind' | 'priority' | 'replyTo'> {
  data?: string;
  attach?: string[];
  code?: boolean;
  id?: string;
  wait?: DeliveryState;
  timeout?: number;
}

async function waitFor(client: Postrider, id: string, goal: DeliveryState, waitMs?: number): Promise<void> {
  const { deliveries } = await client.status(id, { waitFor: goal, waitMs });
  const short = deliveries.filter(({ state }) => !hasReached(state, goal));
  for (const { to, state, reason } of short)
    remark(reason ? failureLine({ to, reason }) : `For ${to} it is still ${state}.`);
  if (short.length > 0)
    process.exitCode = short.some(({ state }) => state === 'failed') ? EXIT.failed : EXIT.nothing;
}

export function register(program: Command): void {
  program
    .command('send')
    .description('Send a message, and print its id once the hub has it.')
    .argument('<to>', 'a name, names with commas between them, or "*" for every other agent')
    .argument('[text]', 'the body (default: stdin)')
    .addOption(new Option('--kind <kind>', 'what it is for').choices(SENDABLE_KINDS))
    .option('--priority <n>', 'from 0 (first) to 99 (default: 50)', priority)
    .option('--reply-to <id>', 'the message that this one answers')
    .option('--data <json>', 'any JSON value, to go with the body', notEmpty)
    .option('--attach <file>', 'a file to send along; repeatable', repeated)
    .option('--code', `${CODE_HELP}, to a queue`)
    .option('--id <key>', 'an idempotency key: sending with the same key again sends nothing', notEmpty)
    .addOption(new Option('--wait <state>', 'wait until every copy has come this far').choices(GOALS))
    .option('--timeout <duration>', 'give up that wait after this long, with exit code 3', duration)
    .addHelpText('after', example('postrider send bob "Tests pass" --wait delivered --timeout 30s'))
    .action((to: string, text: string | undefined, flags: Flags, command: Command) =>
      withClient(command, async (client) => {
        if (flags.timeout !== undefined && !flags.wait) command.error('error: --timeout goes with --wait');
        const { kind, replyTo, data: dataJson, id: idempotencyKey, attach: attachments } = flags;
        const fields = { kind, replyTo, dataJson, idempotencyKey, priority: flags.priority, attachments };
        const recipients = to.split(',').map((name) => name.trim());
        const message = {
          to: recipients,
          body: await textOrStdin(text),
          codeFrom: flags.code ? '.' : undefined,
          ...fields,
        };
        const { id, duplicate } = await client.send(message, {
          agent: globalsOf(command).from,
          ...sending(),
        });
        await printResult(command, { id }, id);
        if (duplicate) remark('It had been sent with that key already.');
        if (flags.wait) await waitFor(client, id, flags.wait, flags.timeout);
      }),
    );
}
