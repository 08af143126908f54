import type { Tasks } from '../../client/tasks/task-types.js';
import { formatDuration } from '../../core/text/duration.js';
import { hasCode, hasReason, messageOf } from '../../core/errors.js';
import { weightOf } from '../../core/mail/message.js';
import { pause, Scope, within } from '../../platform/async/abort.js';
import type { AgentInbox } from '../inbound/agent-inbox.js';
import type { Mounts } from '../mounts/mounts.js';
import type { MailContext } from '../mounts/served-mount.js';
import { messageIdOf, type TaskSlot } from './task-slot.js';
import { type HeldTask, isOpen, stateOf, type TaskFacts, type TaskResult } from './task-state.js';

/** An agent that moves a task and then replies gets this long for its reply to count as the result. */
const REPLY_GRACE_MS = 250;

export interface PoolContext extends MailContext {
  mounts: Mounts;
}

interface TaskRunOptions {
  agent: string;
  /** The queue that the agent serves just now, if any. */
  queue: () => string | undefined;
  slot: TaskSlot;
  tasks: Tasks;
  signal: AbortSignal;
}

/** Does what each state of one claimed task calls for. After an error or a crash, a new run resumes from the journal. */
export class TaskRun {
  readonly #context: PoolContext;
  readonly #options: TaskRunOptions;
  #offered: { inbox: AgentInbox; id: string } | undefined;
  #takeBy: number;
  #wasIgnored = false;

  constructor(context: PoolContext, options: TaskRunOptions) {
    this.#context = context;
    this.#options = options;
    this.#takeBy = performance.now() + context.settings.takeWithin;
  }

  /** Resolves once the slot is free. `wasIgnored` means that the agent did not take the task in time. */
  async run(held: HeldTask, { isFresh }: { isFresh: boolean }): Promise<{ wasIgnored: boolean }> {
    const { slot, tasks, signal } = this.#options;
    const ttlMs = this.#context.settings.leaseTtl;
    await within(new Scope([signal]), async (running) => {
      let hadLease = false;
      try {
        // A completion that went through just before a crash must be repeated, not taken for a lost lease.
        if (!isFresh && isOpen(held)) await tasks.renew(held, { ttlMs, abridge: true, signal });
        hadLease = true;
        const lost = tasks.keep(held, { ttlMs, signal: running });
        while (slot.held) await this.#step(slot.held, lost);
      } catch (error) {
        if (!hasCode(error, 'lease_lost', 'not_found')) throw error;
        await this.#onLeaseLost(slot.held ?? held, error, hadLease);
      }
    });
    return { wasIgnored: this.#wasIgnored };
  }

  async #step(held: HeldTask, lost: AbortSignal): Promise<void> {
    const { agent, slot, signal } = this.#options;
    signal.throwIfAborted();
    if (isOpen(held)) lost.throwIfAborted();
    const facts = this.#factsOf(held);
    const state = stateOf(held, facts, performance.now());
    switch (state.is) {
      case 'offered':
      case 'taken':
        return within(
          new Scope([signal, lost], state.is === 'offered' ? state.msLeft : Infinity),
          (waiting) => this.#offerAndWait(held, facts, waiting),
        );
      case 'moved':
        return this.#finishByMove(held);
      case 'overdue':
        return this.#releaseUnlessTaken(held);
      case 'abandoned':
        return this.#releaseUnlessMoved(held);
      case 'undeliverable': {
        const text = `It cannot be handed to ${agent}: ${state.reason}`;
        slot.apply({ type: 'result', result: { failed: true, text } });
        return;
      }
      case 'finishing':
        return this.#submit(held, state.result);
      case 'withdrawing':
        return this.#release(held, { notify: true });
    }
  }

  #factsOf(held: HeldTask): TaskFacts {
    const { agent, queue } = this.#options;
    const copy = this.#context.inbound.ledger.find(agent, messageIdOf(held));
    return { copy, isServing: queue() !== undefined, takeBy: this.#takeBy };
  }

  async #offerAndWait(held: HeldTask, { copy }: TaskFacts, signal: AbortSignal): Promise<void> {
    const { agent, slot } = this.#options;
    const { inbound } = this.#context;
    const inbox = inbound.inboxOf(agent);
    if (!copy && inbox) this.#offer(held, inbox);
    // `Coordination` notifies the slot of each receipt, such as when the agent moves the file.
    await slot.changes.until(() => {
      if (slot.held !== held || inbound.inboxOf(agent) !== inbox) return true;
      const now = this.#factsOf(held);
      return now.copy?.state !== copy?.state || !now.isServing;
    }, signal);
  }

  #offer(held: HeldTask, inbox: AgentInbox): void {
    const { agent, slot } = this.#options;
    const id = messageIdOf(held);
    const message = slot.message();
    if (!message || (this.#offered?.inbox === inbox && this.#offered.id === id)) return;
    this.#offered = { inbox, id };
    const isCurrent = (): boolean =>
      slot.held !== undefined && !slot.held.leaving && messageIdOf(slot.held) === id;
    inbox.offer({
      ...{ id, from: message.from, to: agent, origin: this.#context.host, source: 'local' },
      ...{ bytes: weightOf(message), memory: 0, fetch: () => Promise.resolve(), unload: () => undefined },
      content: () => (isCurrent() ? { ...message, id } : { refusal: 'The task was taken back' }),
    });
  }

  async #finishByMove(held: HeldTask): Promise<void> {
    const { agent, slot, signal } = this.#options;
    const { mounts, outbound } = this.#context;
    await pause(REPLY_GRACE_MS, signal);
    await mounts.collectFrom(agent);
    if (signal.aborted || slot.held !== held || outbound.approvals.holdsMailFrom(agent)) return;
    slot.apply({ type: 'moved' });
  }

  async #submit(held: HeldTask, { replyId, text, failed }: TaskResult): Promise<void> {
    const { agent, slot, tasks, signal } = this.#options;
    const { inbound, journal, settings } = this.#context;
    await journal.sync();
    try {
      if (failed) await tasks.fail(held, { reason: text, abridge: true, signal });
      else await tasks.complete(held, { result: text, abridge: true, signal });
    } catch (error) {
      if (!hasCode(error, 'wrong_state', 'invalid')) throw error;
      const gateFeedback = hasCode(error, 'wrong_state')
        ? (await tasks.get(held.id, { signal })).feedback
        : undefined;
      const feedback = gateFeedback ?? messageOf(error);
      const refusal = `Task ${held.id} (${held.subject}) is not completed, and is still yours: ${feedback}`;
      const isInInbox = inbound.ledger.isOpen(agent, messageIdOf(held));
      slot.recordOutcome({ group: held.group, replyId, refusal, informed: [] });
      this.#notify(held, refusal);
      // Only the gate may change its mind. A result that is too large would be refused again.
      slot.apply({ type: 'refused', feedback, retryText: gateFeedback === undefined ? '' : text, isInInbox });
      this.#takeBy = performance.now() + settings.takeWithin;
      return;
    }
    slot.recordOutcome({ group: held.group, replyId, informed: held.informed });
    slot.clear();
  }

  async #releaseUnlessMoved(held: HeldTask): Promise<void> {
    const { agent, slot } = this.#options;
    const inbox = this.#context.inbound.inboxOf(agent);
    // The agent may have finished the task since its inbox was last scanned.
    await inbox?.progress.scanNow().catch(() => undefined);
    if (slot.held !== held) return;
    const isMoved = this.#factsOf(held).copy?.state === 'done';
    return isMoved ? this.#finishByMove(held) : this.#release(held, { notify: true });
  }

  async #releaseUnlessTaken(held: HeldTask): Promise<void> {
    const { agent, slot } = this.#options;
    const { inbound, journal, log, settings } = this.#context;
    // The journal comes first. After a crash, a missing file would look taken, and its lease be renewed for ever.
    slot.apply({ type: 'withdraw' });
    await journal.sync();
    if (!(await inbound.withdraw(agent, messageIdOf(held), { evenIfTaken: false }))) {
      this.#takeBy = Infinity;
      slot.apply({ type: 'keep' });
      return;
    }
    log.warn(
      { agent, task: held.id },
      `A task was not taken within ${formatDuration(settings.takeWithin)}, and is released`,
    );
    this.#wasIgnored = true;
    await this.#release(held, { notify: false });
  }

  async #release(held: HeldTask, { notify }: { notify: boolean }): Promise<void> {
    const { slot, tasks, signal } = this.#options;
    await this.#withdraw(held);
    await tasks.release(held, { signal });
    if (notify)
      this.#notify(held, `Task ${held.id} (${held.subject}) has gone back to its queue. Stop working on it.`);
    slot.clear();
  }

  async #onLeaseLost(held: HeldTask, error: unknown, hadLease: boolean): Promise<void> {
    const why = messageOf(error);
    const { agent, slot, tasks, signal } = this.#options;
    await this.#withdraw(held);
    const task = await tasks.get(held.id, { signal }).catch(() => undefined);
    signal.throwIfAborted();
    const isNotifiedByHub = task
      ? task.status === 'cancelled' && task.owner === agent && task.fence === held.fence
      : hadLease && hasReason(error, 'task_deleted');
    if (!isNotifiedByHub)
      this.#notify(held, `Task ${held.id} (${held.subject}) is no longer yours. Stop working on it. ${why}`);
    this.#context.log.warn({ agent, task: held.id, cause: why }, 'Lost a task');
    slot.clear();
  }

  async #withdraw(held: HeldTask): Promise<void> {
    const { agent, slot } = this.#options;
    const { inbound, journal } = this.#context;
    slot.apply({ type: 'withdraw' });
    await journal.sync();
    await inbound.withdraw(agent, messageIdOf(held), { evenIfTaken: true }).catch((error: unknown) => {
      // The folder of an agent that has left may never come back.
      if (inbound.inboxOf(agent)) throw error;
    });
  }

  #notify({ id }: HeldTask, body: string): void {
    this.#context.outbound.notify(this.#options.agent, { body, data: JSON.stringify({ task: { id } }) });
  }
}
