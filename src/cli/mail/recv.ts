import { join } from 'node:path';
import type { Command } from 'commander';
import type { Message } from '../../client/types.js';
import { hasCode } from '../../core/errors.js';
import { Scope, within } from '../../platform/async/abort.js';
import { withClient } from '../access.js';
import { EXIT } from '../exit-codes.js';
import { duration, notEmpty, wholeNumber } from '../input.js';
import { untilStopped } from '../signals.js';
import { example, globalsOf, printResult, remark } from '../output.js';
import { type Saved, withSavedAttachments } from '../attachments.js';

interface Flags {
  follow?: boolean;
  count?: number;
  wait?: number;
  saveTo?: string;
}

/** The body is indented, so that no line of it can pass for the head of another message. */
function textOf(message: Saved<Message>): string {
  const { id, from, kind, createdAt, replyTo, body, dataJson, attachments = [] } = message;
  const head = [`From ${from}`, createdAt, kind, `id ${id}`];
  if (replyTo) head.push(`in reply to ${JSON.stringify(replyTo)}`);
  const lines = [
    ...body.replace(/\r?\n$/, '').split(/\r?\n/),
    ...(dataJson ? `data: ${dataJson}`.split('\n') : []),
    ...attachments.map(({ path }) => `attached: ${path}`),
  ];
  return [head.join(', '), ...lines.map((line) => `  ${line}`)].join('\n');
}

export function register(program: Command): void {
  program
    .command('recv')
    .description(
      'Print the mail of an agent that has no folder. Each message is acknowledged once it is printed.',
    )
    .option('--follow', 'keep printing mail as it comes')
    .option('--count <n>', 'stop after this many messages', wholeNumber(1))
    .option(
      '--wait <duration>',
      'wait this long for a first message, for --count, or with --follow',
      duration,
    )
    .option(
      '--save-to <dir>',
      "attachments go in a folder of their message's id in here (default: attachments)",
      notEmpty,
    )
    .addHelpText('after', example('postrider recv --wait 30s --json'))
    .action(({ follow = false, count, wait, saveTo = 'attachments' }: Flags, command: Command) =>
      withClient(command, async (client) => {
        const stopped = untilStopped();
        const waitEndsAt = performance.now() + (wait ?? (follow ? Infinity : 0));
        let printed = 0;

        async function printUpTo(max: number, options: { follow: boolean; signal: AbortSignal }) {
          try {
            for await (const message of client.receive({ ...options, agent: globalsOf(command).from })) {
              const saved = await withSavedAttachments(client, message, join(saveTo, message.id));
              await printResult(command, saved, textOf(saved));
              // Not under the signal: what has been printed must be acknowledged.
              await message.ack();
              if (++printed >= max) return;
            }
          } catch (error) {
            if (!hasCode(error, 'cancelled')) throw error;
          }
        }

        // What is waiting comes first, so that "nothing there" is the hub's answer and not an outage.
        await printUpTo(count ?? Infinity, { follow: false, signal: stopped });
        const goal = count ?? (follow ? Infinity : 1);
        const leftMs = waitEndsAt - performance.now();
        if (printed < goal && leftMs > 0) {
          await within(new Scope([stopped], leftMs), (signal) => printUpTo(goal, { follow: true, signal }));
        }
        // A wait does not report an outage, so ask the hub once more before saying that there is no mail.
        if (printed === 0 && leftMs > 0) await printUpTo(goal, { follow: false, signal: stopped });
        if (printed > 0 || (follow && stopped.aborted)) return;
        remark('No mail.');
        process.exitCode = EXIT.nothing;
      }),
    );
}
