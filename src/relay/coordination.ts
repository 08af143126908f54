import type { Present } from '../broker/roll-call.js';
import { activityShownBy } from '../core/activity.js';
import { HANDED_TASK_PREFIX, hasPrefix } from '../core/message-id.js';
import type { Message } from '../core/message.js';
import type { Roster } from '../core/roster.js';
import { finishesHandedTask } from '../core/task-mail.js';
import type { MountRecord } from '../identity/host-home.js';
import type { Progress } from '../layouts/layout.js';
import { Condition } from '../platform/waiting.js';
import { Activities } from './activities.js';
import type { Placed } from './inbound/ledger.js';
import type { Verdict } from './outbound/clearance.js';
import { Bench } from './pools/bench.js';
import type { SeatContext } from './pools/holding.js';
import { seatTable } from './pools/seat-state.js';
import { UploadNotice } from './upload-notice.js';

/** What this host's mail means beyond its delivery: who is at work, what a gate must see, and tasks in pools. */
export class Coordination {
  readonly activities: Activities;
  readonly #context: SeatContext;
  readonly #uploadNotice: UploadNotice;
  readonly #benches = new Map<string, Bench>();
  readonly #started = new Condition();
  readonly #stopping = new AbortController();
  #agents: string[] = [];
  #queues = new Map<string, string>();
  #hasStarted = false;

  constructor(context: SeatContext, onStopOrReturn: () => void) {
    this.#context = context;
    this.#uploadNotice = new UploadNotice(context, () => context.outbound.unsent().size > 0);
    this.activities = new Activities(context, (agent) => {
      this.#benches.get(agent)?.hint();
      onStopOrReturn();
    });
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
      for await (const [key, { held }] of seatTable(this.#context).entries()) if (held) keys.push(key);
      // All at once, so that no first seat claims while the rest of its batch is still held.
      for (const [agent = '', number] of keys.map((key) => key.split('/'))) {
        const bench = this.#benchOf(agent);
        if (number) bench.open(Number(number));
      }
    }
    for (const agent of this.#queues.keys()) this.#benchOf(agent);
    for (const bench of this.#benches.values()) bench.hint();
    this.#hasStarted = true;
    this.#started.notify();
  }

  /** Returns whether the message must be judged before it goes. */
  screen(message: Message, roster: Roster): boolean {
    this.#uploadNotice.onAccepted(message);
    const bench = this.#benches.get(message.from);
    const isGated = message.kind === 'idle' && roster.record.gates.includes('TeammateIdle');
    // Its task is released when it stops, so a result that it gave just before must come first.
    const stopsWithTask = bench?.holdsTask === true && activityShownBy(message)?.state === 'stopped';
    bench?.onSignOfLife();
    if (!isGated && !stopsWithTask) this.activities.onSent(message);
    return isGated || stopsWithTask || finishesHandedTask(message);
  }

  async judge(message: Message): Promise<Verdict> {
    const { id, from } = message;
    await this.#started.until(() => this.#hasStarted, this.#stopping.signal);
    this.#stopping.signal.throwIfAborted();
    if (finishesHandedTask(message)) return this.#benchOf(from).judge(message);
    if (message.kind === 'shutdown_response') await this.#benches.get(from)?.settle();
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
    this.#benches.get(copy.to)?.onSignOfLife();
  }

  onReceipt(agent: string, id: string): void {
    if (hasPrefix(id, HANDED_TASK_PREFIX)) this.#benches.get(agent)?.hint();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#uploadNotice.stop();
    await Promise.all([this.activities.stop(), ...[...this.#benches.values()].map((bench) => bench.stop())]);
  }

  #benchOf(agent: string): Bench {
    const queue = (): string | undefined =>
      this.activities.hasStopped(agent) ? undefined : this.#queues.get(agent);
    const bench = this.#benches.get(agent) ?? new Bench(this.#context, agent, queue);
    this.#benches.set(agent, bench);
    return bench;
  }
}
