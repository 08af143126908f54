// Runs the runner's command for one task.
import { existsSync } from 'node:fs';
import { isAbsolute, resolve } from 'node:path';
import type { Writable } from 'node:stream';
import type { ClaimedTask, TaskLog } from '../client/tasks/task-types.js';
import { messageOf, PostriderError } from '../core/errors.js';
import { KIB } from '../core/mail/limits.js';
import { jsonWithData } from '../core/text/json-text.js';
import { taskTokenFrom } from '../identity/task-tokens.js';
import { Scope, within } from '../platform/async/abort.js';
import { OutputTail } from '../platform/process/output-tail.js';
import { type Exit, runInGroup } from '../platform/process/process-group.js';
import { NO_OTHER_REPOSITORY } from '../workspace/git.js';

const RESULT_BYTES = 64 * KIB;

export interface CommandOptions {
  token: string;
  command: string[];
  timeoutMs: number;
  killAfterMs: number;
  stdout: Writable;
  stderr: Writable;
}

export interface TaskFolders {
  attachments: string | undefined;
  artifacts: string;
  /** For a task with code. */
  workTree: string | undefined;
}

function environmentFor(task: ClaimedTask, token: string, folders: TaskFolders): NodeJS.ProcessEnv {
  return {
    ...process.env,
    ...(folders.workTree && { ...NO_OTHER_REPOSITORY, PWD: folders.workTree }),
    POSTRIDER_TOKEN: taskTokenFrom(token, task),
    POSTRIDER_TASK_ID: String(task.id),
    POSTRIDER_TASK_SUBJECT: task.subject.replaceAll('\0', ''),
    POSTRIDER_TASK_ATTEMPT: String(task.attempts),
    POSTRIDER_TASK_FENCE: String(task.fence),
    POSTRIDER_ATTACHMENTS: folders.attachments,
    POSTRIDER_ARTIFACTS: folders.artifacts,
    POSTRIDER_COMMIT: task.code?.snapshot ?? task.commit,
  };
}

/** Whether the program is a path such as ./test.sh, which a task's code may hold. */
export const isRelativePath = (program = ''): boolean => program.includes('/') && !isAbsolute(program);

/** A relative path means the file in the work tree, or else the one in the runner's own folder. */
function commandIn(workTree: string | undefined, [program = '', ...args]: string[]): string[] {
  const isOwn =
    workTree && isRelativePath(program) && !existsSync(resolve(workTree, program)) && existsSync(program);
  return [isOwn ? resolve(program) : program, ...args];
}

/** Throws `invalid` if it cannot be started. `stop` ends it early. */
export async function runCommand(
  task: ClaimedTask,
  options: CommandOptions,
  { folders, log, stop }: { folders: TaskFolders; log: TaskLog; stop: AbortSignal },
): Promise<{ exit: Exit; output: string }> {
  const { command, token, killAfterMs, timeoutMs } = options;
  const tail = new OutputTail(RESULT_BYTES);
  function keep(chunk: Buffer): void {
    tail.add(chunk);
    log.write(chunk);
  }
  const invocation = {
    command: commandIn(folders.workTree, command),
    cwd: folders.workTree,
    input: `${jsonWithData({ ...task, lease: undefined })}\n`,
    env: environmentFor(task, token, folders),
    stdout: { keep, passTo: options.stdout },
    stderr: { keep, passTo: options.stderr },
  };
  try {
    const exit = await within(new Scope([stop], timeoutMs), (signal) =>
      runInGroup({ ...invocation, killAfterMs, signal }),
    );
    return { exit, output: tail.text() };
  } catch (cause) {
    throw new PostriderError('invalid', `Cannot run ${JSON.stringify(command[0])}: ${messageOf(cause)}`, {
      cause,
    });
  }
}
