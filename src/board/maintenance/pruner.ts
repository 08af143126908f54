import type { Session } from '../../broker/connection/team-link.js';
import { HOUR, MINUTE } from '../../core/text/duration.js';
import { hasCode } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { remove } from '../../core/task/edits.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { Board } from '../board.js';
import { TaskScan } from './task-scan.js';
import type { TaskSummary } from '../index/task-summary.js';

/** Far longer than a gateway can be behind and still connected, so none mistakes an erased id for a free one. */
const TOMBSTONE_KEEP_MS = HOUR;

/** Replaces old finished tasks with tombstones, and later erases those. */
export class Pruner implements Service {
  readonly #board: Board;
  readonly #session: Session;
  readonly #loop: Loop;

  constructor(board: Board, session: Session, log: Logger) {
    this.#board = board;
    this.#session = session;
    this.#loop = new Loop({ job: 'prune finished tasks', log, run: () => this.#scan() });
  }

  start(): void {
    this.#loop.wake();
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #scan(): Promise<number> {
    const { index, signal } = this.#board;
    const { taskKeepMs } = this.#session.roster().record.limits;
    const scan = new TaskScan(signal);
    for (const task of index.finished.values()) {
      if (signal.aborted) break;
      const keepMs = task.removed ? Math.max(taskKeepMs, TOMBSTONE_KEEP_MS) : taskKeepMs;
      if (Date.now() - task.updatedAtMs < keepMs || this.#isNeeded(task)) continue;
      await scan.attempt(task.id, () => (task.removed ? this.#erase(task) : this.#prune(task)));
    }
    scan.finish();
    return Math.min(taskKeepMs / 4, MINUTE);
  }

  async #prune(task: TaskSummary): Promise<void> {
    try {
      await this.#board.changeAt(task.id, task.revision, (current) => remove(current, 'pruned'));
    } catch (error) {
      // There is no space even for a tombstone, so the task is erased. Other gateways reload the board when
      // they miss it.
      if (!hasCode(error, 'exhausted')) throw error;
      if ((await this.#board.read(task.id))?.revision === task.revision) await this.#erase(task);
    }
  }

  /** The highest id's entry stays: it is how the next id is known. */
  async #erase(task: TaskSummary): Promise<void> {
    const { index } = this.#board;
    if (task.id >= index.nextId - 1) return;
    await this.#session.board.erase(task.id);
    index.erase(task);
  }

  /** A failed dependent may yet be retried, and must then still be blocked. */
  #isNeeded({ id, owesMail, removed }: TaskSummary): boolean {
    const dependents = removed === 'deleted' ? [] : this.#board.index.dependencies.dependentsOf(id);
    return owesMail || dependents.some(({ status }) => status !== 'completed');
  }
}
