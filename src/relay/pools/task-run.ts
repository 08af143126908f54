import type { Tasks } from '../../client/tasks/task-types.js';
import { formatDuration } from '../../core/text/duration.js';
import { hasCode, hasReason, messageOf } from '../../core/errors.js';
import { weightOf } from '../../core/mail/message.js';
import type { Settings } from '../../config/settings.js';
import { pause, Scope, within } from '../../platform/async/abort.js';
import type { HostContext } from '../host-context.js';
import type { AgentInbox } from '../inbound/agent-inbox.js';
import type { Inbound } from '../inbound/inbound.js';
import type { Outbound } from '../outbound/outbound.js';
import { type Finishing, type HeldTask, messageIdOf } from './slot-record.js';
import type { SlotStore } from './slot-store.js';

/** An agent that moves a task and then replies gets this long for its reply to count as the result. */
const REPLY_GRACE_MS = 250;
/** Each round needs an id of its own. */
const LAST_ROUND = 99;

export interface SlotContext extends HostContext {
  settings: Settings['relay'];
  inbound: Inbound;
  outbound: Outbound;
  /** Takes in whatever the agent has sent by now. */
  collectFrom: (agent: string) => Promise<void>;
}

export interface TaskRunOptions {
  agent: string;
  state: SlotStore;
  tasks: Tasks;
  /** Whether the agent still serves a queue. */
  isServing: () => boolean;
  signal: AbortSignal;
}

/** Sees one claimed task through an agent's inbox to its end. After an error or a crash, another starts from the journal. */
export class TaskRun {
  /** Set if the task was taken back because the agent left it alone. */
  wasIgnored = false;
  readonly #context: SlotContext;
  readonly #options: TaskRunOptions;
  #offered: { inbox: AgentInbox; id: string } | undefined;
  #takeBy: number;

  constructor(context: SlotContext, options: TaskRunOptions) {
    this.#context = context;
    this.#options = options;
    this.#takeBy = performance.now() + context.settings.takeWithin;
  }

  async run(held: HeldTask, { isFresh }: { isFresh: boolean }): Promise<void> {
    const { state, tasks, signal } = this.#options;
    const ttlMs = this.#context.settings.leaseTtl;
    await within(new Scope([signal]), async (holding) => {
      let wasCurrent = false;
      try {
        // A completion that went through just before a crash must be repeated, not taken for a lost lease.
        if (!isFresh && !held.finishing && !held.leaving)
          await tasks.renew(held, { ttlMs, abridge: true, signal });
        wasCurrent = true;
        const lost = tasks.keep(held, { ttlMs, signal: holding });
        for (let now = state.record.held; now; now = state.record.held) await this.#step(now, lost);
      } catch (error) {
        if (!hasCode(error, 'lease_lost', 'not_found')) throw error;
        await this.#lose(state.record.held ?? held, error, wasCurrent);
      }
    });
  }

  async #step(held: HeldTask, lost: AbortSignal): Promise<void> {
    const { agent, state, isServing, signal } = this.#options;
    const { inbound } = this.#context;
    signal.throwIfAborted();
    if (held.finishing) return this.#finish(held, held.finishing);
    if (held.leaving) return this.#giveBack(held, { tell: true });
    lost.throwIfAborted();

    const look = () => ({
      copy: inbound.ledger.find(agent, messageIdOf(held)),
      inbox: inbound.inboxOf(agent),
      serves: isServing(),
    });
    const { copy, inbox, serves } = look();
    if (copy?.state === 'done') return this.#finishByMove(held);
    if (!serves) {
      // It may have finished the task since its inbox was last looked at.
      await inbox?.progress.lookNow().catch(() => undefined);
      if (state.record.held !== held) return;
      return look().copy?.state === 'done' ? this.#finishByMove(held) : this.#giveBack(held, { tell: true });
    }
    if (copy?.state === 'failed') {
      state.amend({
        finishing: { failed: true, text: `It cannot be handed to ${agent}: ${copy.reason ?? ''}` },
      });
      return;
    }
    const waitMs = copy?.state === 'taken' || held.hasReplied ? Infinity : this.#takeBy - performance.now();
    if (waitMs <= 0) return this.#takeBackIfIgnored(held);
    if (!copy && inbox) this.#offer(held, inbox);

    const hasChanged = (): boolean => {
      const now = look();
      return (
        state.record.held !== held || now.copy?.state !== copy?.state || now.inbox !== inbox || !now.serves
      );
    };
    await within(new Scope([signal, lost], waitMs), (waiting) => state.changes.until(hasChanged, waiting));
  }

  #offer(held: HeldTask, inbox: AgentInbox): void {
    const { agent, state } = this.#options;
    const id = messageIdOf(held);
    const message = state.message();
    if (!message || (this.#offered?.inbox === inbox && this.#offered.id === id)) return;
    this.#offered = { inbox, id };
    const isCurrent = (): boolean => {
      const now = state.record.held;
      return now !== undefined && !now.leaving && messageIdOf(now) === id;
    };
    inbox.offer({
      ...{ id, from: message.from, to: agent, origin: this.#context.host, source: 'local' },
      ...{ bytes: weightOf(message), memory: 0, fetch: () => Promise.resolve(), unload: () => undefined },
      content: () => (isCurrent() ? { ...message, id } : { refusal: 'The task was taken back' }),
    });
  }

  async #finishByMove(held: HeldTask): Promise<void> {
    const { agent, state, signal } = this.#options;
    const { collectFrom, outbound } = this.#context;
    await pause(REPLY_GRACE_MS, signal);
    await collectFrom(agent);
    if (signal.aborted || state.record.held !== held || outbound.approvals.holdsMailFrom(agent)) return;
    state.amend({ finishing: { text: held.refusedText ?? '', failed: false } });
  }

  async #finish(held: HeldTask, finishing: Finishing): Promise<void> {
    const { state, tasks, signal } = this.#options;
    const { replyId, text, failed } = finishing;
    await this.#context.journal.sync();
    try {
      if (failed) await tasks.fail(held, { reason: text, abridge: true, signal });
      else await tasks.complete(held, { result: text, abridge: true, signal });
    } catch (error) {
      if (!hasCode(error, 'wrong_state', 'invalid')) throw error;
      const feedback = hasCode(error, 'wrong_state')
        ? (await tasks.get(held.id, { signal })).feedback
        : undefined;
      // A result that is too large would be so again.
      this.#reopen(held, { replyId, text: feedback === undefined ? '' : text }, feedback ?? messageOf(error));
      return;
    }
    state.rule({ group: held.group, replyId, informed: held.informed });
    state.letGo();
  }

  #reopen(held: HeldTask, { replyId, text }: Omit<Finishing, 'failed'>, feedback: string): void {
    const { agent, state } = this.#options;
    const refusal = `Task ${held.id} (${held.subject}) is not completed, and is still yours: ${feedback}`;
    const isInInbox = this.#context.inbound.ledger.isOpen(agent, messageIdOf(held));
    state.rule({ group: held.group, replyId, refusal, informed: [] });
    this.#tell(held, refusal);
    if (held.round === LAST_ROUND) state.amend({ finishing: { failed: true, text: feedback } });
    else
      state.amend({
        finishing: undefined,
        refusedText: text,
        hasReplied: replyId !== undefined && isInInbox,
        round: held.round + Number(!isInInbox),
      });
    this.#takeBy = performance.now() + this.#context.settings.takeWithin;
  }

  async #takeBackIfIgnored(held: HeldTask): Promise<void> {
    const { agent, state } = this.#options;
    const { inbound, journal, log, settings } = this.#context;
    // First the journal: a file that is gone after a crash would otherwise look taken, and be renewed for ever.
    state.amend({ leaving: true });
    await journal.sync();
    if (!(await inbound.withdraw(agent, messageIdOf(held), { evenIfTaken: false }))) {
      this.#takeBy = Infinity;
      state.amend({ leaving: undefined });
      return;
    }
    log.warn(
      { agent, task: held.id },
      `A task was not taken within ${formatDuration(settings.takeWithin)}, and is released`,
    );
    this.wasIgnored = true;
    await this.#giveBack(held, { tell: false });
  }

  async #giveBack(held: HeldTask, { tell }: { tell: boolean }): Promise<void> {
    const { state, tasks, signal } = this.#options;
    await this.#withdraw(held);
    await tasks.release(held, { signal });
    if (tell)
      this.#tell(held, `Task ${held.id} (${held.subject}) has gone back to its queue. Stop working on it.`);
    state.letGo();
  }

  async #lose(held: HeldTask, error: unknown, wasCurrent: boolean): Promise<void> {
    const why = messageOf(error);
    const { agent, state, tasks, signal } = this.#options;
    await this.#withdraw(held);
    const task = await tasks.get(held.id, { signal }).catch(() => undefined);
    signal.throwIfAborted();
    const isToldByHub = task
      ? task.status === 'cancelled' && task.owner === agent && task.fence === held.fence
      : wasCurrent && hasReason(error, 'task_deleted');
    if (!isToldByHub)
      this.#tell(held, `Task ${held.id} (${held.subject}) is no longer yours. Stop working on it. ${why}`);
    this.#context.log.warn({ agent, task: held.id, cause: why }, 'Lost a task');
    state.letGo();
  }

  async #withdraw(held: HeldTask): Promise<void> {
    const { agent, state } = this.#options;
    const { inbound, journal } = this.#context;
    state.amend({ leaving: true, finishing: undefined });
    await journal.sync();
    await inbound.withdraw(agent, messageIdOf(held), { evenIfTaken: true }).catch((error: unknown) => {
      // The folder of an agent that has left may never come back.
      if (inbound.inboxOf(agent)) throw error;
    });
  }

  #tell({ id }: HeldTask, body: string): void {
    this.#context.outbound.notify(this.#options.agent, { body, data: JSON.stringify({ task: { id } }) });
  }
}
