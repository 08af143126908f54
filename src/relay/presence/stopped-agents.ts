import type { Session } from '../../broker/connection/team-link.js';
import type { Activity } from '../../core/team/activity.js';
import { GATEWAY } from '../../core/team/names.js';
import type { Table } from '../../layouts/port/mount-context.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { MailContext } from '../mounts/served-mount.js';

/** Which agents of other hosts have shut down, as last reported. It is for tools that keep a roster of their own. */
export class StoppedAgents implements Service {
  readonly #context: MailContext;
  readonly #latest: Table<Activity & { reporter: string }>;
  readonly #loop: Loop;
  #subscribedOn: Session | undefined;

  constructor(context: MailContext) {
    this.#context = context;
    this.#latest = context.journal.table(context.team, 'heard');
    this.#loop = new Loop({ job: 'learn who has shut down', log: context.log, run: () => this.#catchUp() });
  }

  start(): void {
    this.#context.link.on('connect', this.#loop.wake);
    this.#loop.wake();
  }

  has(agent: string): boolean {
    const latest = this.#latest.get(agent);
    return latest?.state === 'stopped' && latest.reporter === this.#reporterOf(agent);
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  #reporterOf(name: string): string {
    const agent = this.#context.link.roster?.agent(name);
    return agent?.type === 'folder' ? agent.host : GATEWAY;
  }

  async #catchUp(): Promise<void> {
    const { session } = this.#context.link;
    if (!session) return;
    if (this.#subscribedOn !== session) session.presence.subscribeToActivity(this.#record);
    this.#subscribedOn = session;
    for (const { name } of session.roster().record.agents) {
      const reporter = this.#reporterOf(name);
      const before = JSON.stringify(this.#latest.get(name));
      const activity = await session.presence.activityOf(name, reporter);
      // Whatever the subscription brought meanwhile is newer.
      if (activity && JSON.stringify(this.#latest.get(name)) === before)
        this.#record(name, reporter, activity);
    }
  }

  readonly #record = (agent: string, reporter: string, { state, at }: Activity): void => {
    if (reporter !== this.#reporterOf(agent) || this.#context.journal.broken.aborted) return;
    const had = this.has(agent);
    this.#latest.put(agent, { state, at, reporter });
    if (this.has(agent) !== had) this.#context.members.notifyChanged();
  };
}
