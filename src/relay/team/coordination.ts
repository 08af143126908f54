import type { Present } from '../../broker/team/presence-poll.js';
import { activityShownBy } from '../../core/team/activity.js';
import { HANDED_TASK_PREFIX, hasPrefix } from '../../core/mail/message-id.js';
import type { Mail } from '../../core/mail/message.js';
import type { Roster } from '../../core/team/roster.js';
import { finishesHandedTask } from '../../core/task/task-mail.js';
import type { MountRecord } from '../../config/host-home.js';
import type { Progress } from '../../layouts/port/layout.js';
import { Condition } from '../../platform/async/condition.js';
import type { Activities } from '../presence/activities.js';
import type { Placed } from '../inbound/ledger.js';
import type { Decision } from '../outbound/approval-queue.js';
import { WorkerPool } from '../pools/worker-pool.js';
import type { SlotContext } from '../pools/task-run.js';
import { slotTable } from '../pools/slot-store.js';
import { UploadNotice } from '../presence/upload-notice.js';

/** What this host's mail means beyond its delivery: who is at work, what a gate must see, and tasks in pools. */
export class Coordination {
  readonly activities: Activities;
  readonly #context: SlotContext;
  readonly #uploadNotice: UploadNotice;
  readonly #pools = new Map<string, WorkerPool>();
  readonly #started = new Condition();
  readonly #stopping = new AbortController();
  #agents: string[] = [];
  #queues = new Map<string, string>();
  #hasStarted = false;

  constructor(context: SlotContext, activities: Activities) {
    this.#context = context;
    this.#uploadNotice = new UploadNotice(context, () => context.outbound.unsent().size > 0);
    this.activities = activities;
    activities.on('stopOrReturn', (agent) => this.#pools.get(agent)?.hint());
  }

  present(): Present[] {
    return this.#agents.map((agent) => ({
      agent,
      takesTasks: this.#queues.has(agent),
      isActive:
        this.activities.isActive(agent) || this.#context.inbound.inboxOf(agent)?.progress.backlog().isBusy,
    }));
  }

  /** Call whenever the inboxes have been opened or closed. */
  async serve(agents: string[], mounts: MountRecord[]): Promise<void> {
    const serves = mounts.flatMap((mount) => mount.serves).filter(({ agent }) => agents.includes(agent));
    // A name that comes back belongs to an agent that has been started afresh.
    for (const agent of this.#hasStarted ? agents : [])
      if (!this.#agents.includes(agent)) this.activities.report(agent, { state: 'working' });
    for (const mount of mounts)
      for (const agent of mount.agents) this.activities.forgetStopBefore(agent, mount.mountedAtMs);
    this.#agents = agents;
    this.#queues = new Map(serves.map(({ agent, queue }) => [agent, queue]));
    if (!this.#hasStarted) {
      const keys: string[] = [];
      for await (const [key, { held }] of slotTable(this.#context).entries()) if (held) keys.push(key);
      // All at once, so that no first seat claims while the rest of its batch is still held.
      for (const [agent = '', number] of keys.map((key) => key.split('/'))) {
        const pool = this.#poolOf(agent);
        if (number) pool.open(Number(number));
      }
    }
    for (const agent of this.#queues.keys()) this.#poolOf(agent);
    for (const pool of this.#pools.values()) pool.hint();
    this.#hasStarted = true;
    this.#started.notify();
  }

  /** Returns whether the message must be judged before it goes. */
  screen(message: Mail, roster: Roster): boolean {
    this.#uploadNotice.onAccepted(message);
    const pool = this.#pools.get(message.from);
    const isGated = message.kind === 'idle' && roster.record.gates.includes('TeammateIdle');
    // Its task is released when it stops, so a result that it gave just before must come first.
    const stopsWithTask = pool?.holdsTask === true && activityShownBy(message)?.state === 'stopped';
    pool?.onSignOfLife();
    if (!isGated && !stopsWithTask) this.activities.onSent(message);
    return isGated || stopsWithTask || finishesHandedTask(message);
  }

  async judge(message: Mail): Promise<Decision> {
    const { id, from } = message;
    await this.#started.until(() => this.#hasStarted, this.#stopping.signal);
    this.#stopping.signal.throwIfAborted();
    if (finishesHandedTask(message)) return this.#poolOf(from).judge(message);
    if (message.kind === 'shutdown_response') await this.#pools.get(from)?.settle();
    // The gateway would refuse to hear of an agent that has left, and there is nobody to keep at work.
    else if (this.#agents.includes(from)) {
      const feedback = await (await this.#context.gateway.admin()).checkIdle(from, id);
      if (feedback !== undefined) return () => ({ refusal: `The TeammateIdle gate refused it: ${feedback}` });
    }
    this.activities.onSent(message);
    return () => 'send';
  }

  onProgress(copy: Placed, state: Progress['state']): void {
    this.activities.onProgress(copy, state);
    this.#pools.get(copy.to)?.onSignOfLife();
  }

  onReceipt(agent: string, id: string): void {
    if (hasPrefix(id, HANDED_TASK_PREFIX)) this.#pools.get(agent)?.hint();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#uploadNotice.stop();
    await Promise.all([this.activities.stop(), ...[...this.#pools.values()].map((pool) => pool.stop())]);
  }

  #poolOf(agent: string): WorkerPool {
    const queue = (): string | undefined =>
      this.activities.hasStopped(agent) ? undefined : this.#queues.get(agent);
    const pool = this.#pools.get(agent) ?? new WorkerPool(this.#context, agent, queue);
    this.#pools.set(agent, pool);
    return pool;
  }
}
