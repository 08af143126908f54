import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { homeFolder } from '../../config/environment.js';
import { readable } from '../../config/log.js';
import { attempt, PostriderError } from '../../core/errors.js';
import { ServiceHome } from '../../service/service-home.js';
import { readLog } from '../../service/service-log.js';
import { wholeNumber } from '../input.js';
import { example, printEvents } from '../output.js';
import { untilStopped } from '../signals.js';

interface Entry {
  time: string;
  part: string;
}

/** A crash or a full disk may have cut a line short. */
async function* entriesIn(lines: AsyncIterable<string>): AsyncGenerator<Entry> {
  for await (const line of lines) yield* attempt(() => [JSON.parse(line) as Entry]) ?? [];
}

/** Swedish dates are written as ISO 8601 has them. */
const textOf = ({ part, ...entry }: Entry): string =>
  `${part.padEnd(5)} ${new Date(entry.time).toLocaleDateString('sv')} ${readable(JSON.stringify(entry)).trimEnd()}`;

export function register(program: Command): void {
  program
    .command('logs')
    .description('Show the log of the hub and the relay that "postrider up" runs.')
    .option('-f, --follow', 'go on with new lines')
    .option('-n, --lines <n>', 'how many of the last to show', wholeNumber(1), 200)
    .addHelpText('after', example('postrider logs --follow'))
    .action(({ follow, lines }: { follow?: boolean; lines: number }, command: Command) => {
      const { logPath, home } = new ServiceHome(homeFolder());
      if (!existsSync(logPath))
        throw new PostriderError('not_found', `There is no log, since "postrider up" has not run on ${home}`);
      return printEvents(
        command,
        entriesIn(readLog(logPath, lines, follow ? untilStopped() : undefined)),
        textOf,
      );
    });
}
