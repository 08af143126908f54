import type { Command } from 'commander';
import type { LogEntry, PulledOutputs } from '../../client/tasks/task-types.js';
import { hasCode } from '../../core/errors.js';
import { howToTake } from '../../core/task/code-text.js';
import { plainOutput } from '../../core/text/log-text.js';
import { counted } from '../../core/text/text.js';
import { isFinished } from '../../core/vocabulary.js';
import { withClient } from '../access.js';
import { progressLine } from '../attachments.js';
import { EXIT } from '../exit-codes.js';
import { notEmpty, taskId } from '../input.js';
import { globalsOf, printEvents, printPart, printResult, remark } from '../output.js';
import { untilStopped } from '../signals.js';

async function printLog(entries: AsyncIterable<LogEntry>): Promise<void> {
  let [lastFence, isInLine] = [0, false];
  try {
    for await (const { fence, attempt, owner, skippedBytes, text } of entries) {
      const notes = [
        ...(fence === lastFence ? [] : [`--- attempt ${attempt}, by ${owner}`]),
        ...(skippedBytes > 0 ? [`--- ${counted(skippedBytes, 'byte')} of output not kept`] : []),
      ];
      if (notes.length > 0 && isInLine) await printPart('\n');
      notes.forEach(remark);
      const plain = plainOutput(text);
      await printPart(plain);
      [lastFence, isInLine] = [fence, !plain.endsWith('\n')];
    }
    if (lastFence === 0) remark('The hub has no output of that task.');
  } catch (error) {
    if (!hasCode(error, 'cancelled', 'EPIPE')) throw error;
  }
}

function pulledText({ task: { id, code }, branch, commit = '', artifacts }: PulledOutputs): string {
  const commits = branch
    ? [`The branch ${branch} is at ${commit.slice(0, 12)}.${code ? ` ${howToTake(id, code)}` : ''}`]
    : [];
  return [...commits, ...artifacts.map(({ path }) => path)].join('\n');
}

export function registerOutputs(task: Command): void {
  task
    .command('logs')
    .description("Print the output of a task's attempts.")
    .argument('<id>', 'the task', taskId)
    .option('-f, --follow', 'go on as more comes, until the task is finished')
    .action((id: number, { follow }: { follow?: boolean }, command: Command) =>
      withClient(command, ({ tasks }) => {
        const entries = tasks.logs(id, { follow, signal: untilStopped() });
        return globalsOf(command).json ? printEvents(command, entries, () => '') : printLog(entries);
      }),
    );

  task
    .command('pull')
    .description(
      "Get a task's commits as the branch postrider/ID, and its artifacts. Exit code 3 means that it has none yet.",
    )
    .argument('<id>', 'the task', taskId)
    .option('--into <dir>', 'where the artifacts go (default: ./postrider-ID)', notEmpty)
    .action((id: number, { into }: { into?: string }, command: Command) =>
      withClient(command, async ({ tasks }) => {
        const pulled = await tasks.pull(id, { into, onProgress: progressLine('Saving') });
        const { task: found, ...files } = pulled;
        const { status, outputs } = found;
        await printResult(command, { id, status, ...files }, pulledText(pulled));
        if (!outputs) remark(`Task ${id} is ${status}, and has no commits or artifacts.`);
        else if (status !== 'completed' && !found.spawn)
          remark(`Task ${id} is ${status}, so this is not a finished result.`);
        if (!outputs && !isFinished(status)) process.exitCode = EXIT.nothing;
      }),
    );
}
