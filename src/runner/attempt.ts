import { mkdtempSync, rmSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import type { Postrider } from '../client/postrider.js';
import type { ClaimedTask, Task } from '../client/tasks/task-types.js';
import { bundleNameOf } from '../core/mail/attachment.js';
import { formatDuration } from '../core/text/duration.js';
import { hasCode, messageOf, PostriderError } from '../core/errors.js';
import { jsonWithData } from '../core/text/json-text.js';
import { KIB } from '../core/mail/limits.js';
import { taskTokenFrom } from '../identity/task-tokens.js';
import { lastBytesOf, OutputTail } from '../platform/process/output-tail.js';
import { type Exit, runInGroup } from '../platform/process/process-group.js';
import { pause, Scope, within } from '../platform/async/abort.js';

const RESULT_BYTES = 64 * KIB;
const REASON_BYTES = 3 * KIB;

export interface TaskAttemptOptions {
  client: Postrider;
  token: string;
  command: string[];
  ttlMs: number;
  timeoutMs: number;
  killAfterMs: number;
  stdout: Writable;
  stderr: Writable;
  /** Stops the command and releases the task. */
  abandon: AbortSignal;
}

export interface AttemptResult {
  outcome: 'completed' | 'failed' | 'lost' | 'released';
  why?: string;
  /** It failed, and the task has attempts left. */
  isRetried?: boolean;
}

const failure = ({ status }: Task, why: string): AttemptResult => ({
  outcome: 'failed',
  why,
  isRetried: status === 'pending',
});

/** Retries for as long as the outage lasts. A call that succeeds counts, even if the signal is aborted meanwhile. */
export async function retryThroughOutage<T>(call: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (signal.aborted || !hasCode(error, 'unreachable', 'exhausted')) throw error;
      await pause(500, signal);
    }
  }
}

/**
 * Runs the command for one claimed task and reports how it went. If no task could succeed here, as when the
 * command does not exist, it releases the task and throws.
 */
export function attempt(task: ClaimedTask, options: TaskAttemptOptions): Promise<AttemptResult> {
  const { client, ttlMs, abandon } = options;
  return within(new Scope([]), async (renewing) => {
    const lost = client.tasks.keep(task, { ttlMs, signal: renewing });
    const folder = task.attachments && mkdtempSync(join(tmpdir(), 'postrider-task-'));
    try {
      const why = await within(new Scope([lost, abandon]), (signal) =>
        fetchInputs(task, folder, client, signal),
      );
      if (why) {
        const fail = (): Promise<Task> =>
          client.tasks.fail(task, { reason: why, abridge: true, signal: abandon });
        return failure(await retryThroughOutage(fail, abandon), why);
      }
      const { exit, output } = await runCommand(task, options, { lost, folder });
      if (exit.wasStopped) for (const signal of [lost, abandon]) signal.throwIfAborted();
      return await report(task, options, exit, output);
    } catch (error) {
      if (error === lost.reason || hasCode(error, 'lease_lost', 'not_found'))
        return { outcome: 'lost', why: messageOf(error) };
      await within(new Scope([], 3000), (signal) => client.tasks.release(task, { signal })).catch(
        () => undefined,
      );
      if (abandon.aborted) return { outcome: 'released' };
      throw error;
    } finally {
      if (folder) rmSync(folder, { recursive: true, force: true });
    }
  });
}

/** Returns why the task cannot be run here, if so. */
async function fetchInputs(
  task: ClaimedTask,
  folder: string | undefined,
  client: Postrider,
  signal: AbortSignal,
): Promise<string | undefined> {
  const files = (task.attachments ?? []).filter(({ name }) => name !== bundleNameOf(task.commit ?? ''));
  try {
    await retryThroughOutage(() => client.tasks.fetchCommit(task, process.cwd(), { signal }), signal);
    for (const file of files)
      await retryThroughOutage(
        () => client.download(file, join(folder ?? '', file.name), { signal }),
        signal,
      );
    return undefined;
  } catch (error) {
    signal.throwIfAborted();
    return messageOf(error);
  }
}

function environmentFor(task: ClaimedTask, token: string, folder: string | undefined): NodeJS.ProcessEnv {
  return {
    ...process.env,
    POSTRIDER_TOKEN: taskTokenFrom(token, task),
    POSTRIDER_TASK_ID: String(task.id),
    POSTRIDER_TASK_SUBJECT: task.subject.replaceAll('\0', ''),
    POSTRIDER_TASK_ATTEMPT: String(task.attempts),
    POSTRIDER_TASK_FENCE: String(task.fence),
    POSTRIDER_ATTACHMENTS: folder,
    POSTRIDER_COMMIT: task.commit,
  };
}

async function runCommand(
  task: ClaimedTask,
  options: TaskAttemptOptions,
  { lost, folder }: { lost: AbortSignal; folder: string | undefined },
): Promise<{ exit: Exit; output: string }> {
  const { command, token, killAfterMs, timeoutMs, abandon } = options;
  const tail = new OutputTail(RESULT_BYTES);
  const invocation = {
    command,
    input: `${jsonWithData({ ...task, lease: undefined })}\n`,
    env: environmentFor(task, token, folder),
    stdout: { keep: tail.add, passTo: options.stdout },
    stderr: { keep: tail.add, passTo: options.stderr },
  };
  try {
    const exit = await within(new Scope([lost, abandon], timeoutMs), (signal) =>
      runInGroup({ ...invocation, killAfterMs, signal }),
    );
    return { exit, output: tail.text() };
  } catch (cause) {
    throw new PostriderError('invalid', `Cannot run ${JSON.stringify(command[0])}: ${messageOf(cause)}`, {
      cause,
    });
  }
}

function failureReasonOf({ code, signal, wasStopped }: Exit, timeoutMs: number): string | undefined {
  if (wasStopped) return `The command was stopped after ${formatDuration(timeoutMs)} (--timeout)`;
  if (signal) return `The command was killed by ${signal}`;
  return code === 0 ? undefined : `The command exited with code ${String(code)}`;
}

async function report(
  task: ClaimedTask,
  options: TaskAttemptOptions,
  exit: Exit,
  result: string,
): Promise<AttemptResult> {
  const { client, timeoutMs, abandon: signal } = options;
  const output = {
    result,
    exitCode: exit.code ?? 128 + (exit.signal ? constants.signals[exit.signal] : 0),
    abridge: true,
    signal,
  };
  const fail = (reason: string): Promise<Task> =>
    retryThroughOutage(() => client.tasks.fail(task, { ...output, reason }), signal);
  const why = failureReasonOf(exit, timeoutMs);
  if (why) {
    const reason = `${why}\n${lastBytesOf(Buffer.from(result), REASON_BYTES)}`.trimEnd();
    return failure(await fail(reason), why);
  }
  try {
    await retryThroughOutage(() => client.tasks.complete(task, output), signal);
    return { outcome: 'completed' };
  } catch (error) {
    if (!hasCode(error, 'wrong_state')) throw error;
    // The command has ended, so only its next attempt can act on the feedback.
    const why = `The gate refused its completion: ${messageOf(error)}`;
    return failure(await fail(why), why);
  }
}
