import type { Command } from 'commander';
import type { TaskChanges } from '../../client/tasks/task-types.js';
import { notEmpty, optionalText, priority, taskIds, wholeNumber } from '../input.js';

export interface FieldFlags extends Pick<
  TaskChanges,
  'queue' | 'description' | 'priority' | 'maxAttempts' | 'runAnyway'
> {
  data?: string;
  blockedBy?: number[];
}

/** The flags that `task add` and `task update` share. */
export function withFieldFlags(command: Command): Command {
  return command
    .option('--queue <name>', 'a new task goes to "tasks"', notEmpty)
    .option('--description <text>', 'the details; - reads stdin')
    .option('--data <json>', 'any JSON value', notEmpty)
    .option('--priority <n>', 'from 0 (first) to 99; a new task has 50', priority)
    .option('--max-attempts <n>', 'a new task has 3', wholeNumber(1, 100))
    .option('--blocked-by <id>', 'a task that must be completed first; repeatable', taskIds)
    .option('--run-anyway', 'a blocker that is failed or cancelled frees it too');
}

export async function fieldsFrom(flags: FieldFlags): Promise<TaskChanges> {
  const { queue, maxAttempts, runAnyway, data: dataJson } = flags;
  const description = await optionalText(flags.description);
  return { queue, maxAttempts, runAnyway, dataJson, priority: flags.priority, description };
}
