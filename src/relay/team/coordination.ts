import type { Present } from '../../broker/team/presence-poll.js';
import { activityShownBy } from '../../core/team/activity.js';
import { HANDED_TASK_PREFIX, hasPrefix } from '../../core/mail/message-id.js';
import type { Mail } from '../../core/mail/message.js';
import type { Roster } from '../../core/team/roster.js';
import { finishesHandedTask } from '../../core/task/task-mail.js';
import type { MountRecord } from '../../config/host-home.js';
import { Condition } from '../../platform/async/condition.js';
import type { Service } from '../../platform/async/service.js';
import type { Approver, Decision } from '../outbound/approval-queue.js';
import { WorkerPool } from '../pools/worker-pool.js';
import type { PoolContext } from '../pools/task-run.js';
import { slotTable } from '../pools/task-slot.js';
import { UploadNotice } from '../presence/upload-notice.js';
import type { ReceiptSender } from '../receipts/receipt-sender.js';
import { hasCode, messageOf } from '../../core/errors.js';

type CoordinationContext = PoolContext & { receipts: ReceiptSender };

/** Connects this host's mail with presence, gates and worker pools. */
export class Coordination implements Service, Approver {
  readonly #context: CoordinationContext;
  readonly #uploadNotice: UploadNotice;
  readonly #pools = new Map<string, WorkerPool>();
  readonly #firstServed = new Condition();
  readonly #stopping = new AbortController();
  #agents: string[] = [];
  /** The task queue that each agent serves. */
  #queues = new Map<string, string>();
  #hasServed = false;

  constructor(context: CoordinationContext) {
    this.#context = context;
    this.#uploadNotice = new UploadNotice(context);
  }

  start(): void {
    const { inbound, outbound, activities, receipts } = this.#context;
    outbound.approvals.approver = this;
    this.#uploadNotice.start();
    activities.on('stopOrReturn', (agent) => this.#pools.get(agent)?.hint());
    inbound.ledger.on('progress', (copy, state) => {
      activities.onProgress(copy, state);
      this.#pools.get(copy.to)?.onAgentActivity();
    });
    receipts.on('receipt', ({ id, to }) => {
      if (hasPrefix(id, HANDED_TASK_PREFIX)) this.#pools.get(to)?.hint();
    });
  }

  present(): Present[] {
    const { activities, inbound, members, mountAt } = this.#context;
    const isHere = (agent: string): boolean => {
      const ref = members.local.get(agent);
      return !ref || !mountAt(ref).isAway?.(agent);
    };
    return this.#agents.filter(isHere).map((agent) => ({
      agent,
      takesTasks: this.#queues.has(agent),
      isActive: activities.isActive(agent) || inbound.inboxOf(agent)?.progress.backlog().isBusy,
    }));
  }

  /** Call whenever the inboxes have been opened or closed. */
  async serve(agents: string[], mounts: MountRecord[]): Promise<void> {
    const { activities } = this.#context;
    const serves = mounts.flatMap((mount) => mount.serves).filter(({ agent }) => agents.includes(agent));
    // A name that comes back belongs to an agent that has been started again.
    for (const agent of this.#hasServed ? agents : [])
      if (!this.#agents.includes(agent)) activities.report(agent, { state: 'working' });
    for (const mount of mounts)
      for (const agent of mount.agents) activities.forgetStopBefore(agent, mount.mountedAtMs);
    this.#agents = agents;
    this.#queues = new Map(serves.map(({ agent, queue }) => [agent, queue]));
    if (!this.#hasServed) {
      const keys: string[] = [];
      for await (const [key, { held }] of slotTable(this.#context).entries()) if (held) keys.push(key);
      // All at once, so that no pool claims a new task while other slots of its batch still hold theirs.
      for (const [agent = '', number] of keys.map((key) => key.split('/'))) {
        const pool = this.#poolOf(agent);
        if (number) pool.resumeSlot(Number(number));
      }
    }
    for (const agent of this.#queues.keys()) this.#poolOf(agent);
    for (const pool of this.#pools.values()) pool.hint();
    this.#hasServed = true;
    this.#firstServed.notify();
  }

  screen(message: Mail, recipients: string[], roster: Roster): boolean {
    const pool = this.#pools.get(message.from);
    const isGated = message.kind === 'idle' && roster.record.gates.includes('TeammateIdle');
    // Its task is released when it stops, so a result that it gave just before must come first.
    const stopsWithTask = pool?.holdsTask === true && activityShownBy(message)?.state === 'stopped';
    pool?.onAgentActivity();
    if (!isGated && !stopsWithTask) this.#context.activities.onSent(message);
    return (
      isGated ||
      stopsWithTask ||
      finishesHandedTask(message) ||
      this.#codeFor(message, recipients) !== undefined
    );
  }

  async decide(message: Mail, recipients: string[]): Promise<Decision> {
    const { id, from } = message;
    await this.#firstServed.until(() => this.#hasServed, this.#stopping.signal);
    this.#stopping.signal.throwIfAborted();
    if (finishesHandedTask(message)) return this.#poolOf(from).decide(message);
    const codeFrom = this.#codeFor(message, recipients);
    if (codeFrom) return this.#sendWithCode(message, recipients, codeFrom);
    if (message.kind === 'shutdown_response') await this.#pools.get(from)?.flushResults();
    // The gateway would refuse a check for an agent that has left, and there is nobody to keep at work.
    else if (message.kind === 'idle' && this.#agents.includes(from)) {
      const feedback = await (await this.#context.gateway.admin()).checkIdle(from, id);
      if (feedback !== undefined) return () => ({ refusal: `The TeammateIdle gate refused it: ${feedback}` });
    }
    this.#context.activities.onSent(message);
    return () => 'send';
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([this.#uploadNotice.stop(), ...[...this.#pools.values()].map((pool) => pool.stop())]);
  }

  #codeFor({ from, kind }: Mail, recipients: string[]): string | undefined {
    const { members, mountAt } = this.#context;
    const ref = members.local.get(from);
    const isWork = kind === 'message' && recipients.every((to) => members.roster().hasQueue(to));
    return ref && isWork ? mountAt(ref).codeFolder?.() : undefined;
  }

  /** Stored mail has no place for code, so this goes through the gateway in place of its copies. */
  async #sendWithCode(
    { id, from: agent, priority, content }: Mail,
    to: string[],
    codeFrom: string,
  ): Promise<Decision> {
    const message = { to, body: content.body, priority, codeFrom, idempotencyKey: id };
    try {
      await (
        await this.#context.gateway.sdk()
      ).send(message, { agent, codeMayChange: true, signal: this.#stopping.signal });
    } catch (error) {
      if (!hasCode(error, 'invalid', 'not_found', 'wrong_state', 'unsupported')) throw error;
      return () => ({ refusal: messageOf(error) });
    }
    return () => 'skip';
  }

  #poolOf(agent: string): WorkerPool {
    const known = this.#pools.get(agent);
    if (known) return known;
    const queue = (): string | undefined =>
      this.#context.activities.hasStopped(agent) ? undefined : this.#queues.get(agent);
    const pool = new WorkerPool(this.#context, agent, queue);
    this.#pools.set(agent, pool);
    pool.start();
    return pool;
  }
}
