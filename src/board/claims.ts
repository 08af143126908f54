import { randomBytes } from 'node:crypto';
import { hasCode } from '../core/errors.js';
import * as rules from '../core/task.js';
import type { Task } from '../core/task.js';
import { Scope, within } from '../platform/waiting.js';
import { type Board, boardIsAway } from './board.js';

export interface ClaimRequest {
  wanted: { queue: string } | { id: number };
  owner: string;
  ttlMs: number;
  waitMs: number;
  /** Identifies the claim across repeats. */
  key?: string;
}

/** Hands out leases, to waiting claimants in the order in which they came. */
export class Claims {
  readonly #board: Board;
  readonly #running = new Map<string, { scope: Scope; done: Promise<unknown> }>();

  constructor(board: Board) {
    this.#board = board;
  }

  /** Undefined if there was nothing in time. If the caller is gone by the time it has a task, it gives that back. */
  async claim(request: ClaimRequest, caller: AbortSignal): Promise<Task | undefined> {
    const { key } = request;
    // A repeat can arrive before we notice that the first call's connection is dead.
    const earlierStopped = key === undefined ? undefined : this.#stopRunning(key);
    const scope = new Scope([caller]);
    const done = within(scope, async (signal) => {
      await earlierStopped;
      // The client may hold this lease from an earlier answer, so a repeat never gives it back.
      const held = key && (await this.#heldWith(key));
      if (held) return held;
      const task = await this.#claim(request, signal);
      if (!task || !signal.aborted) return task;
      await this.#giveBack(task);
      return undefined;
    });
    if (!key) return done;
    this.#running.set(key, { scope, done });
    return done.finally(() => {
      if (this.#running.get(key)?.done === done) this.#running.delete(key);
    });
  }

  async abandon(key: string): Promise<void> {
    await this.#stopRunning(key);
    await this.#board.catchUp();
    const task = await this.#heldWith(key);
    if (task) await this.#giveBack(task);
  }

  async #claim(request: ClaimRequest, caller: AbortSignal): Promise<Task | undefined> {
    const board = this.#board;
    const { wanted } = request;
    if ('id' in wanted) await board.get(wanted.id);
    const task = await within(new Scope([caller, board.signal], request.waitMs), async (waiting) => {
      let caughtUp = false;
      while (!caller.aborted) {
        let offer = board.index.reserve(wanted);
        if (!offer && !caughtUp) {
          // "Nothing there" must hold for tasks that were added through another gateway a moment ago.
          await board.catchUp();
          caughtUp = true;
          continue;
        }
        offer ??= await board.index.changes.until(() => board.index.reserve(wanted), waiting);
        if (!offer) break;
        const claimed = await this.#take(offer, request);
        if (claimed) return claimed;
      }
      return undefined;
    });
    if (!task && board.signal.aborted) throw boardIsAway();
    return task;
  }

  async #take({ id, revision }: { id: number; revision: number }, { owner, ttlMs, key }: ClaimRequest) {
    const lease = { secret: randomBytes(16).toString('hex'), ttlMs, claimKey: key };
    try {
      return await this.#board.changeAt(id, revision, (task) => rules.claim(task, owner, lease));
    } finally {
      this.#board.index.unreserve(id);
    }
  }

  /** The task that a claim with this key holds, with its lease started afresh. */
  async #heldWith(key: string): Promise<Task | undefined> {
    const id = this.#board.index.claimedWith(key);
    if (id === undefined) return undefined;
    const task = await this.#board.change(id, (current) =>
      current.lease?.claimKey === key ? rules.renew(current, current.lease.secret) : current,
    );
    return task.lease?.claimKey === key ? task : undefined;
  }

  async #giveBack({ id, lease }: Task): Promise<void> {
    try {
      await this.#board.change(id, (task) => rules.release(task, lease?.secret ?? ''));
    } catch (error) {
      if (!hasCode(error, 'lease_lost')) throw error;
    }
  }

  async #stopRunning(key: string): Promise<void> {
    const running = this.#running.get(key);
    running?.scope.end();
    await running?.done.catch(() => undefined);
  }
}
