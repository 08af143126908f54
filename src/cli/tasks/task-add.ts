import { readFile } from 'node:fs/promises';
import type { Command } from 'commander';
import type { NewTask, Task, Tasks } from '../../client/tasks/task-types.js';
import { messageOf, PostriderError } from '../../core/errors.js';
import { decodeText } from '../../platform/fs/decode-text.js';
import { withClient } from '../access.js';
import { notEmpty, repeated, textOrStdin } from '../input.js';
import { example, globalsOf, printResult, remark } from '../output.js';
import { CODE_HELP, sending } from '../attachments.js';
import { type FieldFlags, fieldsFrom, withFieldFlags } from './field-flags.js';
import { taskLinesIn } from './task-lines.js';

interface Flags extends FieldFlags {
  id?: string;
  jsonl?: string;
  attach?: string[];
  code?: boolean;
}

async function textIn(file: string): Promise<string> {
  if (file === '-') return textOrStdin(file);
  const bytes = await readFile(file).catch((cause: unknown) => {
    throw new PostriderError('invalid', `Cannot read ${file}: ${messageOf(cause)}`, { cause });
  });
  return decodeText(bytes, file);
}

async function addMany(
  tasks: Tasks,
  file: string,
  defaults: Partial<NewTask>,
  agent: string | undefined,
): Promise<Task[]> {
  const added: Task[] = [];
  const idsByKey = new Map<string | undefined, number>();
  const name = file === '-' ? 'The input' : file;
  const lines = taskLinesIn(await textIn(file), name);
  if (lines.length === 0) remark(`${name} has no tasks, so nothing was added.`);
  for (const { place, task, blockedBy } of lines) {
    const blockers = blockedBy.map((blocker) =>
      typeof blocker === 'string' ? (idsByKey.get(blocker) ?? 0) : blocker,
    );
    try {
      const fields = { ...defaults, ...task, blockedBy: [...(defaults.blockedBy ?? []), ...blockers] };
      const created = await tasks.create(fields, { agent, ...(added.length === 0 && sending()) });
      idsByKey.set(task.idempotencyKey, created.id);
      added.push(created);
    } catch (cause) {
      if (!(cause instanceof PostriderError)) throw cause;
      const before =
        added.length > 0
          ? `The ${added.length} task(s) before it were added; a line with an "id" is safe to repeat`
          : 'Nothing was added';
      const { code, message, reason, subject } = cause;
      throw new PostriderError(code, `${place}: ${message}. ${before}`, { cause, reason, subject });
    }
  }
  return added;
}

export function registerAdd(task: Command): void {
  withFieldFlags(task.command('add'))
    .description('Add a task, or many, and print their ids.')
    .argument('[subject]', 'one line that says what to do')
    .option('--attach <file>', 'a file for whoever works on it; repeatable', repeated)
    .option('--code', `${CODE_HELP}, for a runner that takes code`)
    .option('--id <key>', 'an idempotency key: adding with the same key again adds nothing', notEmpty)
    .option(
      '--jsonl <file>',
      'a task on each line, for which the other flags are defaults; - reads stdin',
      notEmpty,
    )
    .addHelpText(
      'after',
      example(
        `echo '{"id":"build","subject":"Build"}\n  {"subject":"Test","blockedBy":["build"]}' | postrider task add --jsonl -`,
      ),
    )
    .action((subject: string | undefined, flags: Flags, command: Command) => {
      const { jsonl, id: idempotencyKey, blockedBy } = flags;
      if ((subject === undefined) === (jsonl === undefined))
        command.error('error: give either a subject or --jsonl');
      if (jsonl && idempotencyKey) command.error('error: with --jsonl, give each line an "id" of its own');
      return withClient(command, async ({ tasks }) => {
        const { from: agent } = globalsOf(command);
        const fields = {
          ...(await fieldsFrom(flags)),
          blockedBy,
          attachments: flags.attach,
          codeFrom: flags.code ? '.' : undefined,
        };
        const added = jsonl
          ? await addMany(tasks, jsonl, fields, agent)
          : await tasks.create(
              { ...fields, subject: subject ?? '', idempotencyKey },
              { agent, ...sending() },
            );
        const ids = [added].flat().map(({ id }) => id);
        await printResult(command, added, ids.join('\n'));
      });
    });
}
