import type { Session } from '../../broker/connection/team-link.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { closeQuestion } from '../../core/task/leases.js';
import { Loop } from '../../platform/async/loop.js';
import type { Board } from '../board.js';
import { TaskPass } from './task-pass.js';

const LOOK_EVERY_MS = 2000;

/** Returns a waiting task to in progress if its answer came as mail after its asker had died. */
export function startQuestionCloser(board: Board, session: Session, log: Logger): Loop {
  async function closeIfAnswered(taskId: number, id: string): Promise<void> {
    const [reply] = await session.requests.replies(id);
    const answer = reply?.mail?.envelope;
    const answeredBy = answer?.kind === 'notice' ? undefined : answer?.from;
    if (reply) await board.changeEvenIfRemoved(taskId, (task) => closeQuestion(task, id, answeredBy));
  }

  async function run(): Promise<void> {
    const round = new TaskPass(board.signal);
    for (const [taskId, { questionIds }] of [...board.index.waiting])
      for (const id of questionIds) await round.attempt(taskId, () => closeIfAnswered(taskId, id));
    round.finish();
  }
  const loop = new Loop({ job: 'close answered questions', log, run, everyMs: LOOK_EVERY_MS });
  loop.wake();
  return loop;
}
