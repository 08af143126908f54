import type { Command } from 'commander';
import type { Task, TaskLease, Tasks } from '../../client/tasks/task-types.js';
import { PostriderError } from '../../core/errors.js';
import { withClient } from '../access.js';
import { EXIT } from '../exit-codes.js';
import { duration, notEmpty, optionalText, taskId } from '../input.js';
import { untilStopped } from '../signals.js';
import { globalsOf, printResult, remark } from '../output.js';
import { statusText, taskText } from './task-text.js';

export function registerClaim(task: Command): void {
  interface Flags {
    queue?: string;
    ttl?: number;
    wait?: number;
    batch?: boolean;
  }
  task
    .command('claim')
    .description(
      'Lease the most urgent claimable task, and print it with its lease. Exit code 3 means that there is none.',
    )
    .argument('[id]', 'claim this task alone', taskId)
    .option('--queue <name>', 'default: tasks', notEmpty)
    .option('--ttl <duration>', 'how long the lease lasts without a renewal (default: 30s)', duration)
    .option('--wait <duration>', 'how long to wait for a task', duration)
    .option('--batch', "also take the claimable tasks that share the first one's priority, and print a list")
    .action((id: number | undefined, { queue, ttl: ttlMs, wait: waitMs, batch }: Flags, command: Command) =>
      withClient(command, async ({ tasks }) => {
        const wanted = { id, queue, ttlMs, waitMs, agent: globalsOf(command).from, signal: untilStopped() };
        const claimed = batch ? await tasks.claimBatch(wanted) : [(await tasks.claim(wanted)) ?? []].flat();
        const [first] = claimed;
        if (first) {
          // A lease that nobody has read would only hold the task up.
          return printResult(command, batch ? claimed : first, claimed.map(taskText).join('\n\n')).catch(
            async (error: unknown) => {
              for (const unread of claimed) await tasks.release(unread);
              throw error;
            },
          );
        }
        const named = id === undefined ? undefined : await tasks.get(id);
        if (named && (named.status !== 'pending' || named.openBlockers.length > 0)) {
          throw new PostriderError(
            'wrong_state',
            `Task ${named.id} cannot be claimed: it is ${statusText(named)}`,
          );
        }
        remark(named ? `Task ${named.id} rests before its next attempt.` : 'No task to claim.');
        process.exitCode = EXIT.nothing;
      }),
    );
}

export function registerLease(task: Command): void {
  interface Flags {
    lease: string;
    ttl?: number;
    result?: string;
    reason?: string;
    final?: boolean;
  }
  const leaseCommand = (
    name: string,
    act: (tasks: Tasks, held: TaskLease, flags: Flags) => Promise<Task>,
  ): Command =>
    task
      .command(name)
      .argument('<id>', 'the task', taskId)
      .requiredOption('--lease <lease>', 'from "task claim"; exit code 4 means that it is no longer current')
      .action((id: number, flags: Flags, command: Command) =>
        withClient(command, async ({ tasks }) => {
          const changed = await act(tasks, { id, lease: flags.lease }, flags);
          await printResult(command, changed, `Task ${id} is ${changed.status}.`);
        }),
      );

  leaseCommand('renew', (tasks, held, { ttl }) => tasks.renew(held, { ttlMs: ttl }))
    .description("Start a lease's time afresh.")
    .option('--ttl <duration>', 'default: as before', duration);
  leaseCommand('done', async (tasks, held, { result }) =>
    tasks.complete(held, { result: await optionalText(result) }).catch(explainRefusal),
  )
    .description('Complete a task.')
    .option('--result <text>', 'its result; - reads stdin');
  leaseCommand('fail', async (tasks, held, { reason, final }) =>
    tasks.fail(held, { reason: await optionalText(reason), final }),
  )
    .description('End this attempt. The task is offered again after a pause, while it has attempts left.')
    .option('--reason <text>', 'what went wrong; - reads stdin')
    .option('--final', 'another attempt would fail too, so the task fails now');
  leaseCommand('release', (tasks, held) => tasks.release(held)).description(
    'Hand a task back. It costs no attempt.',
  );
}

function explainRefusal(cause: unknown): never {
  if (!(cause instanceof PostriderError) || cause.code !== 'wrong_state') throw cause;
  throw new PostriderError(
    cause.code,
    `The gate refused the completion, and the lease is still yours:\n${cause.message}`,
    { cause },
  );
}
