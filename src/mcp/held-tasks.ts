import type { Postrider } from '../client/postrider.js';
import type { ClaimedTask, Task } from '../client/tasks/task-types.js';
import { hasCode, messageOf } from '../core/errors.js';
import { onAbort, Scope, within } from '../platform/async/abort.js';
import { CLOSING_MS, type ToolCall } from './call.js';
import { ToolError } from './text/guidance.js';
import { taskHeading } from './text/task-text.js';

interface HeldTask {
  task: ClaimedTask;
  keeping: Scope;
  lost: AbortSignal;
  /** Finishing also ends the lease, and that is no loss. */
  isFinishing: boolean;
}

/** A session's leases, which the model never sees. They are renewed until their tasks are finished, or until `stop`. */
export class HeldTasks {
  readonly #client: Postrider;
  readonly #tell: (news: string) => void;
  readonly #held = new Map<number, HeldTask>();

  /** `tell` puts a line in the model's next result. */
  constructor(client: Postrider, tell: (news: string) => void) {
    this.#client = client;
    this.#tell = tell;
  }

  /** Releases the tasks. With the hub away, their leases run out instead. */
  async stop(): Promise<void> {
    const all = [...this.#held.values()];
    for (const { task } of all) this.#tell(`Task ${task.id} is no longer yours: stop working on it.`);
    await Promise.all(all.map((held) => this.#release(held)));
  }

  ids(): number[] {
    return [...this.#held.keys()];
  }

  async claim({ id, queue }: { id?: number; queue?: string }, call: ToolCall): Promise<Task | undefined> {
    const own = id === undefined ? undefined : this.#held.get(id);
    if (own) return own.task;
    const task = await this.#client.tasks.claim({ id, queue, signal: call.signal });
    if (!task) return undefined;
    const keeping = new Scope([]);
    const lost = this.#client.tasks.keep(task, { signal: keeping.signal });
    const held = { task, keeping, lost, isFinishing: false };
    this.#held.set(task.id, held);
    onAbort(lost, () => this.#tellIfLost(held));
    // A task that the model never heard of would stay claimed for the whole session.
    void call.written.then((isWritten) => (isWritten ? undefined : this.#release(held)));
    return task;
  }

  /** It takes no signal: the team's gate may run for longer than a client waits. */
  async finish(id: number, { result, failed }: { result: string; failed: boolean }): Promise<Task> {
    const { tasks } = this.#client;
    const held = this.#held.get(id);
    if (!held) {
      const advice = 'Only a task that this session has claimed with task_claim can be finished';
      throw new ToolError(`You do not hold task ${id}. ${taskHeading(await tasks.get(id))}. ${advice}.`);
    }
    held.isFinishing = true;
    try {
      const { task } = held;
      const ended = await (failed
        ? tasks.fail(task, { result, reason: result })
        : tasks.complete(task, { result }));
      this.#forget(held);
      return ended;
    } catch (error) {
      if (hasCode(error, 'lease_lost')) this.#forget(held);
      throw error;
    } finally {
      held.isFinishing = false;
      this.#tellIfLost(held);
    }
  }

  #tellIfLost(held: HeldTask): void {
    if (held.lost.aborted && !held.isFinishing && this.#forget(held))
      this.#tell(
        `Task ${held.task.id} is no longer yours: stop working on it. (${messageOf(held.lost.reason)})`,
      );
  }

  /** False if it was forgotten before. */
  #forget(held: HeldTask): boolean {
    held.keeping.end();
    return this.#held.get(held.task.id) === held && this.#held.delete(held.task.id);
  }

  async #release(held: HeldTask): Promise<void> {
    if (!this.#forget(held)) return;
    await within(new Scope([], CLOSING_MS), (signal) =>
      this.#client.tasks.release(held.task, { signal }).catch(() => undefined),
    );
  }
}
