import { EventEmitter } from 'node:events';
import { type Activity, activityShownBy } from '../../core/team/activity.js';
import { MINUTE } from '../../core/text/duration.js';
import type { Mail } from '../../core/mail/message.js';
import type { Progress } from '../../layouts/port/mount.js';
import type { Table } from '../../layouts/port/mount-context.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { HostContext } from '../host-context.js';
import type { InboxCopy } from '../inbound/ledger.js';
import type { TeamMembers } from '../team/team-members.js';

/** An inbox is scanned less often than an outbox, so what an agent did just before it sent mail may be seen just after. */
const SEEN_LATE_MS = 2500;
/** For this long after a sign of life, an agent counts as active. */
const ACTIVE_MS = 2 * MINUTE;

/** Works out from their mail whether this host's agents are working, idle or stopped, and stores that on the hub. */
export class Activities extends EventEmitter<{ stopOrReturn: [agent: string] }> implements Service {
  readonly #context: HostContext;
  readonly #members: TeamMembers;
  /** An agent with no entry is working, and the hub knows it. */
  readonly #table: Table<Activity>;
  readonly #unstored = new Set<string>();
  readonly #activeAt = new Map<string, number>();
  readonly #loop: Loop;
  #mustStoreAll = true;

  constructor(context: HostContext, members: TeamMembers) {
    super();
    this.#context = context;
    this.#members = members;
    this.#table = context.journal.table(context.team, 'activity');
    this.#loop = new Loop({ job: 'report who is idle', log: context.log, run: () => this.#store() });
  }

  start(): void {
    this.#context.link.on('connect', () => {
      this.#mustStoreAll = true;
      this.#loop.wake();
    });
  }

  hasStopped(agent: string): boolean {
    return this.#table.get(agent)?.state === 'stopped';
  }

  /** Whether it has recently sent or taken mail, and not finished any since. */
  isActive(agent: string): boolean {
    return performance.now() - (this.#activeAt.get(agent) ?? -Infinity) < ACTIVE_MS;
  }

  forgetStopBefore(agent: string, ms: number): void {
    const current = this.#table.get(agent);
    if (current?.state === 'stopped' && Date.parse(current.at) < ms) this.#set(agent, { state: 'working' });
  }

  onSent(message: Mail): void {
    const shown = activityShownBy(message);
    if (shown?.state === 'working') this.#activeAt.set(message.from, performance.now());
    if (shown) this.report(message.from, shown);
  }

  report(agent: string, activity: Omit<Activity, 'at'>): void {
    const current = this.#table.get(agent);
    // Some tools end every turn with an idle notice, also the one in which they agree to stop.
    if (activity.state === 'idle' && current?.state === 'stopped' && isRecent(current)) return;
    this.#set(agent, activity);
  }

  onProgress({ to, stagedAtMs }: InboxCopy, state: Progress['state']): void {
    if (state === 'taken') this.#activeAt.set(to, performance.now());
    else this.#activeAt.delete(to);
    const current = this.#table.get(to);
    if (!current) return;
    const takesOlderMail = current.state === 'idle' && state === 'taken' && !isRecent(current);
    if (takesOlderMail || stagedAtMs > Date.parse(current.at)) this.#set(to, { state: 'working' });
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  #set(agent: string, activity: Omit<Activity, 'at'>): void {
    if (activity.state === 'working' && (this.#table.get(agent)?.state ?? 'working') === 'working') return;
    const hadStopped = this.hasStopped(agent);
    this.#table.put(agent, { ...activity, at: new Date().toISOString() });
    this.#unstored.add(agent);
    this.#loop.wake();
    if (this.hasStopped(agent) === hadStopped) return;
    if (!hadStopped)
      this.#context.log.info(
        { agent },
        'An agent has shut down. It is back once it sends or takes mail, or is mounted again',
      );
    this.emit('stopOrReturn', agent);
    this.#members.notifyChanged();
  }

  async #store(): Promise<void> {
    const { session } = this.#context.link;
    if (!session) return;
    if (this.#mustStoreAll) {
      this.#mustStoreAll = false;
      for await (const [agent] of this.#table.entries()) this.#unstored.add(agent);
    }
    for (const agent of [...this.#unstored]) {
      const activity = this.#table.get(agent);
      if (activity) await session.presence.setActivity(agent, activity);
      if (JSON.stringify(this.#table.get(agent)) !== JSON.stringify(activity)) continue;
      this.#unstored.delete(agent);
      if (activity?.state === 'working') this.#table.delete(agent);
    }
  }
}

const isRecent = ({ at }: Activity): boolean => Date.now() - Date.parse(at) < SEEN_LATE_MS;
