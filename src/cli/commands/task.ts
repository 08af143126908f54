import { type Command, Option } from 'commander';
import type { NewTask, Task, TaskFilter, TaskLease, Tasks } from '../../client/types.js';
import { PostriderError } from '../../core/errors.js';
import { TASK_STATUSES } from '../../core/vocabulary.js';
import { withClient } from '../access.js';
import { EXIT } from '../exit-codes.js';
import { duration, notEmpty, priority, textOrStdin, wholeNumber } from '../input.js';
import { untilStopped } from '../lifetime.js';
import { example, globalsOf, printResult, remark } from '../output.js';
import { taskTable, taskText } from '../task-text.js';

const taskId = wholeNumber(1);
const optionalText = async (text: string | undefined) => (text === undefined ? undefined : textOrStdin(text));

export function register(program: Command): void {
  const task = program
    .command('task')
    .description("Add, claim and finish tasks on the team's board.")
    .addHelpText(
      'after',
      example(
        'postrider task add "Run the tests"',
        'postrider task claim --wait 1m --json',
        'postrider task done 1 --lease LEASE --result passed',
      ),
    );
  registerAdd(task);
  registerClaim(task);
  registerLeaseCommands(task);
  registerReading(task);
}

function registerAdd(task: Command): void {
  type Flags = Omit<NewTask, 'subject' | 'data'> & { data?: string; id?: string };
  task
    .command('add')
    .description('Add a task, and print its id.')
    .argument('<subject>', 'one line that says what to do')
    .option('--queue <name>', 'default: tasks', notEmpty)
    .option('--description <text>', 'the details; - reads stdin')
    .option('--data <json>', 'any JSON value', notEmpty)
    .option('--priority <n>', 'from 0 (first) to 99 (default: 50)', priority)
    .option('--max-attempts <n>', 'default: 3', wholeNumber(1, 100))
    .option('--id <key>', 'an idempotency key: adding with the same key again adds nothing', notEmpty)
    .action((subject: string, { data, id, description, ...flags }: Flags, command: Command) =>
      withClient(command, async ({ tasks }) => {
        const fields = {
          subject,
          description: await optionalText(description),
          dataJson: data,
          idempotencyKey: id,
        };
        const added = await tasks.create({ ...flags, ...fields }, { agent: globalsOf(command).from });
        await printResult(command, added, String(added.id));
      }),
    );
}

function registerClaim(task: Command): void {
  task
    .command('claim')
    .description(
      'Lease the most urgent pending task, and print it with its lease. Exit code 3 means that there is none.',
    )
    .argument('[id]', 'claim this task alone', taskId)
    .option('--queue <name>', 'default: tasks', notEmpty)
    .option('--ttl <duration>', 'how long the lease lasts without a renewal (default: 30s)', duration)
    .option('--wait <duration>', 'how long to wait for a task', duration)
    .action(
      (id: number | undefined, flags: { queue?: string; ttl?: number; wait?: number }, command: Command) =>
        withClient(command, async ({ tasks }) => {
          const wanted = { id, queue: flags.queue, ttlMs: flags.ttl, waitMs: flags.wait };
          const claimed = await tasks.claim({
            ...wanted,
            agent: globalsOf(command).from,
            signal: untilStopped(),
          });
          if (claimed) {
            // A lease that nobody has read would only hold the task up.
            return printResult(command, claimed, taskText(claimed)).catch(async (error: unknown) => {
              await tasks.release(claimed);
              throw error;
            });
          }
          const { status = 'pending' } = id === undefined ? {} : await tasks.get(id);
          if (status !== 'pending')
            throw new PostriderError('wrong_state', `Task ${String(id)} cannot be claimed: it is ${status}`);
          remark('No task to claim.');
          process.exitCode = EXIT.nothing;
        }),
    );
}

function registerLeaseCommands(task: Command): void {
  interface Flags {
    lease: string;
    ttl?: number;
    result?: string;
    reason?: string;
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
    tasks.complete(held, { result: await optionalText(result) }),
  )
    .description('Complete a task.')
    .option('--result <text>', 'its result; - reads stdin');
  leaseCommand('fail', async (tasks, held, { reason }) =>
    tasks.fail(held, { reason: await optionalText(reason) }),
  )
    .description('End this attempt. The task is offered again after a pause, while it has attempts left.')
    .option('--reason <text>', 'what went wrong; - reads stdin');
  leaseCommand('release', (tasks, held) => tasks.release(held)).description(
    'Hand a task back. It costs no attempt.',
  );
}

function registerReading(task: Command): void {
  task
    .command('list')
    .description('List tasks by id.')
    .option('--queue <name>', "only this queue's")
    .addOption(new Option('--status <status>', 'only those with this status').choices(TASK_STATUSES))
    .action((filter: TaskFilter, command: Command) =>
      withClient(command, async ({ tasks }) => {
        const all: Task[] = [];
        for await (const listed of tasks.list(filter)) all.push(listed);
        await printResult(command, all, taskTable(all));
      }),
    );

  task
    .command('show')
    .description('Print one task.')
    .argument('<id>', 'the task', taskId)
    .action((id: number, _flags: object, command: Command) =>
      withClient(command, async ({ tasks }) => {
        const found = await tasks.get(id);
        await printResult(command, found, taskText(found));
      }),
    );
}
