import { EventEmitter } from 'node:events';
import type { BoardTask } from '../../core/task/task-view.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { SyncContext } from './sync-context.js';

const RECONNECT_MS = 100;

/** The board, as the gateway streams it. After a disconnection it is read afresh, since it may have been wiped. */
export class BoardCopy extends EventEmitter<{ change: [] }> implements Service {
  /** Undefined unless the copy is complete and live. */
  tasks: ReadonlyMap<number, BoardTask> | undefined;
  highestId = 0;
  readonly #loop: Loop;
  #received = new Map<number, BoardTask>();

  constructor(context: SyncContext) {
    super();
    this.#loop = new Loop({
      job: 'follow the board',
      log: context.log,
      run: () => this.#follow(context),
    });
  }

  start(): void {
    this.#loop.wake();
  }

  /** Keeps the newer version, since the answer to a call can be ahead of the stream. */
  update(task: BoardTask): void {
    if ((this.#received.get(task.id)?.event ?? -1) < task.event) this.#received.set(task.id, task);
    this.highestId = Math.max(this.highestId, task.id);
  }

  /** Abort the signal first, which ends the stream. */
  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #follow({ gateway, signal }: SyncContext): Promise<number> {
    const received = (this.#received = new Map<number, BoardTask>());
    this.highestId = 0;
    try {
      const client = await gateway.taskSync();
      await client.follow((task) => {
        if (task) this.update(task);
        else this.tasks = received;
        if (this.tasks) this.emit('change');
      }, signal);
    } finally {
      this.tasks = undefined;
    }
    return RECONNECT_MS;
  }
}
