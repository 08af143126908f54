import { type Command, Option } from 'commander';
import type { Task, TaskFilter, TaskOutcomes } from '../../client/tasks/task-types.js';
import { TASK_STATUSES } from '../../core/vocabulary.js';
import { withClient } from '../access.js';
import { EXIT } from '../exit-codes.js';
import { duration, notEmpty, taskId, taskIds, wholeNumber } from '../input.js';
import { untilStopped } from '../signals.js';
import { printEvents, printResult, remark } from '../output.js';
import { withSavedAttachments } from '../attachments.js';
import { eventText, outcomesText, taskTable, taskText } from './task-text.js';

type ListFlags = TaskFilter & { limit?: number; after?: number };

function exitCodeFor({ failed, cancelled, removed, stuck, unfinished }: TaskOutcomes): number {
  if ([failed, cancelled, removed, stuck].some((ids) => ids.length > 0)) return EXIT.failed;
  return unfinished.length > 0 ? EXIT.nothing : 0;
}

export function registerRead(task: Command): void {
  task
    .command('list')
    .description('List tasks by id.')
    .option('--queue <name>', "only this queue's", notEmpty)
    .addOption(new Option('--status <status>', 'only those with this status').choices(TASK_STATUSES))
    .option('--owner <name>', "only this agent's, or this runner's", notEmpty)
    .option('--after <id>', 'start after this task', wholeNumber(0))
    .option('--limit <n>', 'at most this many', wholeNumber(1))
    .action(({ limit = Infinity, after, ...filter }: ListFlags, command: Command) =>
      withClient(command, async ({ tasks }) => {
        const all: Task[] = [];
        for await (const listed of tasks.list({ ...filter, afterId: after }))
          if (all.push(listed) === limit) break;
        await printResult(command, all, taskTable(all));
      }),
    );

  task
    .command('show')
    .description('Print one task.')
    .argument('<id>', 'the task', taskId)
    .option('--save-to <dir>', 'download its attachments into this folder', notEmpty)
    .action((id: number, { saveTo }: { saveTo?: string }, command: Command) =>
      withClient(command, async (client) => {
        const found = await client.tasks.get(id);
        const shown = saveTo ? await withSavedAttachments(client, found, saveTo) : found;
        await printResult(command, shown, taskText(found));
      }),
    );

  task
    .command('wait')
    .description(
      'Wait until tasks can get no further. Exit code 1 means that not all of them were completed.',
    )
    .argument('[ids...]', 'default: every task', taskIds)
    .option('--queue <name>', "with no ids: only this queue's", notEmpty)
    .option('--timeout <duration>', 'give up after this long, with exit code 3', duration)
    .action((ids: number[], { queue, timeout }: { queue?: string; timeout?: number }, command: Command) =>
      withClient(command, async ({ tasks }) => {
        const selection = { ids: ids.length > 0 ? ids : undefined, queue };
        // The first call does not wait, so a wrong address is an error and not an endless silence.
        const now = await tasks.wait({ ...selection, waitMs: 0 });
        const outcomes =
          now.unfinished.length === 0 ? now : await tasks.wait({ ...selection, waitMs: timeout });
        await printResult(command, outcomes, outcomesText(outcomes));
        process.exitCode = exitCodeFor(outcomes);
      }),
    );

  task
    .command('watch')
    .alias('events')
    .description('Print task events as they happen.')
    .argument('[ids...]', 'default: every task', taskIds)
    .option('--queue <name>', "only this queue's", notEmpty)
    .action((ids: number[], { queue }: { queue?: string }, command: Command) =>
      withClient(command, async ({ tasks }) => {
        const onStarted = (): void => remark('Watching the board. Ctrl-C stops it.');
        await printEvents(command, tasks.watch({ ids, queue, onStarted, signal: untilStopped() }), eventText);
      }),
    );
}
