import type { Command } from 'commander';
import type { Task, Tasks } from '../../client/tasks/task-types.js';
import { withClient } from '../access.js';
import { notEmpty, taskId, taskIds } from '../input.js';
import { globalsOf, printResult, remark } from '../output.js';
import { type FieldFlags, fieldsFrom, withFieldFlags } from './field-flags.js';
import { statusText } from './task-text.js';

interface Flags extends FieldFlags {
  subject?: string;
  unblock?: number[];
}

type Edit = (
  tasks: Tasks,
  id: number,
  options: { agent?: string },
  flags: Flags,
) => Promise<Task | undefined>;

export function registerEdit(task: Command): void {
  const editCommand = (name: string, edit: Edit): Command =>
    task
      .command(name)
      .argument('<id>', 'the task', taskId)
      .action((id: number, flags: Flags, command: Command) =>
        withClient(command, async ({ tasks }) => {
          const changed = await edit(tasks, id, { agent: globalsOf(command).from }, flags);
          const text = `Task ${id} is ${changed ? statusText(changed) : 'deleted'}.`;
          await printResult(command, changed ?? { id }, text);
        }),
      );

  const update = editCommand('update', async (tasks, id, options, flags) => {
    if (Object.keys(flags).every((flag) => ['team', 'from', 'json'].includes(flag)))
      update.error('error: name something to change');
    const { subject, blockedBy: addBlockers, unblock: removeBlockers } = flags;
    const changes = { ...(await fieldsFrom(flags)), subject, addBlockers, removeBlockers };
    const changed = await tasks.update(id, changes, options);
    if (addBlockers && ['in_progress', 'waiting'].includes(changed.status))
      remark('It is under way, so new blockers hold back only a later attempt.');
    return changed;
  });
  withFieldFlags(update)
    .description('Change a task that is not completed. What is left out stays as it is.')
    .option('--no-run-anyway', 'only a completed or deleted blocker frees it')
    .option('--subject <text>', 'one line that says what to do', notEmpty)
    .option('--unblock <id>', 'a blocker that need not come first any more; repeatable', taskIds);

  editCommand('retry', (tasks, id, options) => tasks.retry(id, options)).description(
    'Revive a failed or cancelled task, with its attempts counted afresh.',
  );
  editCommand('cancel', (tasks, id, options) => tasks.cancel(id, options)).description(
    'Call a task off. Its holder is stopped or told.',
  );
  editCommand('delete', (tasks, id, options) => tasks.delete(id, options).then(() => undefined)).description(
    'Remove a task, which frees those that it blocks.',
  );
}
