import type { Session } from '../../broker/connection/team-link.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { closeQuestion } from '../../core/task/leases.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { Board } from '../board.js';
import { TaskScan } from './task-scan.js';

const SCAN_EVERY_MS = 2000;

/** Returns a waiting task to in progress if its answer came as mail after its asker had died. */
export class QuestionCloser implements Service {
  readonly #board: Board;
  readonly #session: Session;
  readonly #loop: Loop;

  constructor(board: Board, session: Session, log: Logger) {
    this.#board = board;
    this.#session = session;
    this.#loop = new Loop({
      job: 'close answered questions',
      log,
      run: () => this.#scan(),
      everyMs: SCAN_EVERY_MS,
    });
  }

  start(): void {
    this.#loop.wake();
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #scan(): Promise<void> {
    const scan = new TaskScan(this.#board.signal);
    for (const [taskId, { questionIds }] of [...this.#board.index.waiting])
      for (const id of questionIds) await scan.attempt(taskId, () => this.#closeIfAnswered(taskId, id));
    scan.finish();
  }

  async #closeIfAnswered(taskId: number, id: string): Promise<void> {
    const [reply] = await this.#session.requests.replies(id);
    const answer = reply?.mail?.envelope;
    const answeredBy = answer?.kind === 'notice' ? undefined : answer?.from;
    if (reply) await this.#board.changeEvenIfRemoved(taskId, (task) => closeQuestion(task, id, answeredBy));
  }
}
