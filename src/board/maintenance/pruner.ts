import type { Session } from '../../broker/connection/team-link.js';
import { HOUR, MINUTE } from '../../core/text/duration.js';
import { hasCode } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { remove } from '../../core/task/edits.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { Board } from '../board.js';
import { TaskPass } from './task-pass.js';
import type { Summary } from '../index/summary.js';

/** Far longer than a gateway can be behind and still connected, so none takes an erased id for a free one. */
const TRACE_KEPT_MS = HOUR;

/** Prunes finished tasks, and later erases what is left of them. */
export class Pruner implements Service {
  readonly #board: Board;
  readonly #session: Session;
  readonly #loop: Loop;

  constructor(board: Board, session: Session, log: Logger) {
    this.#board = board;
    this.#session = session;
    this.#loop = new Loop({ job: 'prune finished tasks', log, run: () => this.#sweep() });
  }

  start(): void {
    this.#loop.wake();
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #sweep(): Promise<number> {
    const { index, signal } = this.#board;
    const { taskKeepMs } = this.#session.roster().record.limits;
    const round = new TaskPass(signal);
    for (const task of index.finished.values()) {
      if (signal.aborted) break;
      const keepMs = task.removed ? Math.max(taskKeepMs, TRACE_KEPT_MS) : taskKeepMs;
      if (Date.now() - task.updatedAtMs < keepMs || this.#isNeeded(task)) continue;
      await round.attempt(task.id, () => (task.removed ? this.#erase(task) : this.#prune(task)));
    }
    round.finish();
    return Math.min(taskKeepMs / 4, MINUTE);
  }

  async #prune(task: Summary): Promise<void> {
    try {
      await this.#board.changeAt(task.id, task.revision, (current) => remove(current, 'pruned'));
    } catch (error) {
      // With no room even for its trace, it goes without one. Other gateways read the board afresh when they miss it.
      if (!hasCode(error, 'exhausted')) throw error;
      if ((await this.#board.read(task.id))?.revision === task.revision) await this.#erase(task);
    }
  }

  /** The highest id's entry stays: it is how the next id is known. */
  async #erase(task: Summary): Promise<void> {
    const { index } = this.#board;
    if (task.id >= index.nextId - 1) return;
    await this.#session.board.erase(task.id);
    index.erase(task);
  }

  /** A failed dependent may yet be retried, and must then still be blocked. */
  #isNeeded({ id, owesMail, removed }: Summary): boolean {
    const dependents = removed === 'deleted' ? [] : this.#board.index.dependencies.dependentsOf(id);
    return owesMail || dependents.some(({ status }) => status !== 'completed');
  }
}
