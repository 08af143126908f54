import type { Board } from '../../board/board.js';
import type { TaskSummary } from '../../board/index/task-summary.js';
import { agentOfOwner } from '../../core/task/task.js';
import { hashOf } from '../../identity/secrets.js';
import { taskSecretOf } from '../../identity/task-tokens.js';
import type { Principal } from './principal.js';
import { SharedLookups } from './shared-lookups.js';

export interface LeaseHolder extends Required<Pick<Principal, 'name' | 'task'>> {
  /** Of the task's token. */
  secretHash: string;
  /** The hash of the token that claimed the task. */
  credential: string;
  /** The task stands for a spawned agent, whose token this is. */
  isSpawned: boolean;
}

async function holderOf(board: Board, id: number): Promise<LeaseHolder | undefined> {
  const { lease, owner, spawn } = (await board.read(id))?.task ?? {};
  if (!lease?.credential || !owner) return undefined;
  const secretHash = hashOf(taskSecretOf(id, lease.secret));
  return {
    name: agentOfOwner(owner),
    task: { id, lease: lease.secret },
    secretHash,
    credential: lease.credential,
    isSpawned: spawn !== undefined,
  };
}

/**
 * Finds the lease that a task's token belongs to. Any number of wrong tokens cost only one read for each
 * revision of the task.
 */
export class TaskTokenCheck {
  readonly #lookups = new SharedLookups();
  readonly #holders = new WeakMap<TaskSummary, Promise<LeaseHolder | undefined>>();

  async holderWith(secretHash: string, id: number, board: Board): Promise<LeaseHolder | undefined> {
    const fitsIndex = async (): Promise<boolean> =>
      (await this.#indexed(board, id))?.secretHash === secretHash;
    if (!(await fitsIndex())) {
      await this.#lookups.run(board, () => board.catchUp());
      if (!(await fitsIndex())) return undefined;
    }
    // Another gateway may just have ended the lease.
    const holder = await holderOf(board, id);
    return holder?.secretHash === secretHash ? holder : undefined;
  }

  async #indexed(board: Board, id: number): Promise<LeaseHolder | undefined> {
    const summary = board.index.get(id);
    if (!summary?.credential) return undefined;
    const holder = this.#holders.get(summary) ?? holderOf(board, id);
    this.#holders.set(summary, holder);
    return holder.catch((error: unknown) => {
      this.#holders.delete(summary);
      throw error;
    });
  }
}
