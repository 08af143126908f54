import { randomUUID } from 'node:crypto';
import type { ClaimedTask } from '../../client/tasks/task-types.js';
import { groupOf, HANDED_TASK_PREFIX, idInGroup } from '../../core/mail/message-id.js';
import type { Mail } from '../../core/mail/message.js';
import { fieldsIn } from '../../core/text/json-text.js';
import { groupFrom } from '../../identity/secrets.js';
import type { Table } from '../../layouts/port/mount-context.js';
import { Condition } from '../../platform/async/condition.js';
import type { HostContext } from '../host-context.js';
import type { Decision } from '../outbound/approval-queue.js';
import { type HeldTask, type PooledTaskEvent, transition } from './task-state.js';

const OUTCOMES_KEPT = 20;

/** Whether the board accepted a result. */
interface ReplyOutcome {
  group: string;
  replyId?: string;
  refusal?: string;
  informed: string[];
}

interface SlotRecord {
  /** With it, a claim whose answer was lost in a crash gets the same task again. */
  claimKey?: string;
  held?: HeldTask;
  /** The latest outcomes, oldest first. */
  rulings: ReplyOutcome[];
}

/** Its keys are `AGENT` for an agent's first slot, and `AGENT/INDEX` for the others. */
export const slotTable = ({ journal, team }: HostContext): Table<SlotRecord> => journal.table(team, 'seat');

export const messageIdOf = ({ group, round }: HeldTask): string => idInGroup(group, round);

/** Holds at most one claimed task, in memory and in the journal. Each step is recorded here before it is taken. */
export class TaskSlot {
  /** The pool also notifies it when the agent's inbox or queue may have changed. */
  readonly changes = new Condition();
  readonly #context: HostContext;
  readonly #key: string;
  readonly #table: Table<SlotRecord>;
  readonly #messages: Table<Mail>;
  #record: SlotRecord;

  constructor(context: HostContext, key: string) {
    this.#context = context;
    this.#key = key;
    this.#table = slotTable(context);
    this.#messages = context.journal.table(context.team, 'seat-message');
    this.#record = this.#table.get(key) ?? { rulings: [] };
  }

  /** A new object after each change. */
  get held(): HeldTask | undefined {
    return this.#record.held;
  }

  /** The held task, as the agent gets it. */
  message(): Mail | undefined {
    return this.#messages.get(this.#key);
  }

  /** Returns the claim's idempotency key, which stays the same until a claim succeeds. */
  beginClaim(): string {
    const claimKey = this.#record.claimKey ?? randomUUID();
    this.#save({ claimKey });
    return claimKey;
  }

  take(task: ClaimedTask): void {
    const { id, lease, queue, subject, description, fence, priority, createdAt, createdBy, messageId } = task;
    const { attachments, commit, native } = task;
    const group = HANDED_TASK_PREFIX + groupFrom(lease);
    const informed = messageId ? [queue, createdBy] : [queue];
    const held = { id, lease, subject, fence, group, round: 0, informed };
    // The subject of a task that came as mail is only the first line of its description.
    const body = messageId ? description : [subject, description].filter(Boolean).join('\n\n');
    this.#messages.put(this.#key, {
      ...{ id: messageIdOf(held), from: createdBy, kind: 'task', priority, createdAt, attachments, commit },
      task: { id, queue, subject, attempt: task.attempts, fence },
      content: { body, data: task.dataJson, native },
    });
    this.#save({ held, claimKey: undefined });
  }

  apply(event: PooledTaskEvent): void {
    const held = this.held && transition(this.held, event);
    if (held !== this.held) this.#save({ held });
  }

  recordOutcome(outcome: ReplyOutcome): void {
    this.#save({ rulings: [...this.#record.rulings, outcome].slice(-OUTCOMES_KEPT) });
  }

  clear(): void {
    this.#messages.delete(this.#key);
    this.#save({ held: undefined });
  }

  /** Whether it holds, or has recently held, the task that a reply answers. */
  knows({ replyTo = '' }: Mail): boolean {
    return [this.held, ...this.#record.rulings].some((known) => known?.group === groupOf(replyTo));
  }

  /** Makes a reply the held task's result, and decides whether the reply is also sent as mail. Safe to repeat. */
  async decide({ id, replyTo = '', content }: Mail, signal: AbortSignal): Promise<Decision> {
    const group = groupOf(replyTo);
    const findOutcome = () => this.#record.rulings.find(({ replyId }) => replyId === id);
    while (!findOutcome() && this.held?.group === group) {
      const result = { replyId: id, text: content.body, failed: fieldsIn(content.data).failed === true };
      this.apply({ type: 'result', result });
      const seen = this.#record;
      await this.changes.until(() => this.#record !== seen, signal);
      signal.throwIfAborted();
    }
    const outcome = findOutcome();
    const refusal = outcome?.refusal;
    if (refusal) return () => ({ refusal });
    if (outcome) return (to) => (outcome.informed.includes(to) ? 'skip' : 'send');
    const isFinished = this.#record.rulings.some((other) => other.group === group && !other.refusal);
    if (!isFinished) return () => ({ refusal: 'It answers a task that is no longer yours' });
    // The reply is too late to be the result. It is still mail, but it must not become a new task.
    return (to) =>
      this.#context.link.roster?.hasQueue(to) ? { refusal: 'The task that it answers is finished' } : 'send';
  }

  #save(changes: Partial<SlotRecord>): void {
    this.#record = { ...this.#record, ...changes };
    this.#table.put(this.#key, this.#record);
    this.changes.notify();
  }
}
