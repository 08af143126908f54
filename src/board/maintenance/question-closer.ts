import { closeQuestion } from '../../core/task/leases.js';
import { type JobContext, MaintenanceJob } from './maintenance-job.js';
import { TaskScan } from './task-scan.js';

const SCAN_EVERY_MS = 2000;

/** Returns a waiting task to in progress if its answer came as mail after its asker had died. */
export class QuestionCloser extends MaintenanceJob {
  constructor(context: JobContext) {
    super(context, { job: 'close answered questions', everyMs: SCAN_EVERY_MS });
  }

  protected async scan(): Promise<void> {
    const scan = new TaskScan(this.context.board.signal);
    for (const [taskId, { questionIds }] of [...this.context.board.index.waiting])
      for (const id of questionIds) await scan.attempt(taskId, () => this.#closeIfAnswered(taskId, id));
    scan.finish();
  }

  async #closeIfAnswered(taskId: number, id: string): Promise<void> {
    const [reply] = await this.context.session.requests.replies(id);
    const answer = reply?.mail?.envelope;
    const answeredBy = answer?.kind === 'notice' ? undefined : answer?.from;
    if (reply)
      await this.context.board.changeEvenIfRemoved(taskId, (task) => closeQuestion(task, id, answeredBy));
  }
}
