import { PostriderError } from '../../../core/errors.js';
import type { Dialect } from '../line-format.js';
import type { Run } from '../run.js';

const ENDED = ['completed', 'failed', 'cancelled', 'skipped'];
const AT_WORK = ['running', 'waiting'];

/**
 * Throws unless a worker is there to read a steer. The real tool empties a task's steering file when it starts the
 * worker, so one that comes too early is lost too. `not_found` is for what the run's next state may change.
 */
export function assertSteerable(run: Run, task: string, dialect: Dialect): void {
  const { isLive, tasks } = run.state;
  const status = run.task(task)?.status;
  const refuse = (code: 'invalid' | 'not_found', why: string): never => {
    throw new PostriderError(code, `No worker would read it: ${why}`);
  };
  if (!isLive) refuse('invalid', `run ${run.id} has ended`);
  if (!tasks) return;
  if (status === undefined) return refuse('not_found', `run ${run.id} has no task ${task}`);
  const state = `task ${task} of run ${run.id} is ${status}`;
  if (ENDED.includes(status)) refuse('invalid', state);
  if (dialect === 'real' && !AT_WORK.includes(status))
    refuse('not_found', `${state}. Send it again once the task is running`);
}
