import { closeQuestion } from '../../core/task/leases.js';
import { Loop } from '../../platform/async/loop.js';
import { type JobContext, SCAN_EVERY_MS, TaskScan } from './task-scan.js';

/** Returns a waiting task to in progress if its answer came as mail after its asker had died. */
export function createQuestionCloser({ board, session, log }: JobContext): Loop {
  async function run(): Promise<void> {
    const scan = new TaskScan(board.signal);
    for (const [taskId, { questionIds }] of [...board.index.waiting])
      for (const id of questionIds) await scan.attempt(taskId, () => closeIfAnswered(taskId, id));
    scan.finish();
  }

  async function closeIfAnswered(taskId: number, id: string): Promise<void> {
    const [reply] = await session.requests.replies(id);
    const answer = reply?.mail?.envelope;
    const answeredBy = answer?.kind === 'notice' ? undefined : answer?.from;
    if (reply) await board.changeEvenIfRemoved(taskId, (task) => closeQuestion(task, id, answeredBy));
  }

  return new Loop({ job: 'close answered questions', log, run, everyMs: SCAN_EVERY_MS });
}
