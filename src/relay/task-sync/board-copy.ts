import type { BoardTask } from '../../core/task/task-view.js';
import { Loop } from '../../platform/async/loop.js';
import type { SyncContext } from './sync-context.js';

/** The board, as the gateway streams it. After any cut it is read afresh, since it may have been wiped. */
export class BoardCopy {
  /** Undefined unless it is whole and live. */
  tasks: ReadonlyMap<number, BoardTask> | undefined;
  highestId = 0;
  readonly #loop: Loop;
  #reading = new Map<number, BoardTask>();

  constructor({ gateway, log }: SyncContext, onChange: () => void, signal: AbortSignal) {
    const run = async (): Promise<number> => {
      const reading = (this.#reading = new Map<number, BoardTask>());
      this.highestId = 0;
      try {
        await (
          await gateway.mirror()
        ).follow((task) => {
          if (task) this.note(task);
          else this.tasks = reading;
          if (this.tasks) onChange();
        }, signal);
      } finally {
        this.tasks = undefined;
      }
      return 100;
    };
    this.#loop = new Loop({ job: 'follow the board', log, run });
    this.#loop.wake();
  }

  /** The answer to a call can be ahead of the stream. */
  note(task: BoardTask): void {
    if ((this.#reading.get(task.id)?.event ?? -1) < task.event) this.#reading.set(task.id, task);
    this.highestId = Math.max(this.highestId, task.id);
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }
}
