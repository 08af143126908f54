import type { Session } from '../../broker/connection/team-link.js';
import type { Activity } from '../../core/team/activity.js';
import { GATEWAY } from '../../core/team/names.js';
import type { Table } from '../../layouts/port/layout.js';
import { Loop } from '../../platform/async/loop.js';
import type { HostContext } from '../host-context.js';
import type { TeamMembers } from '../team/team-members.js';

/** Which agents of other hosts have shut down, as last heard. For tools that keep a roster of their own. */
export class StoppedAgents {
  readonly #context: HostContext;
  readonly #onChange: () => void;
  readonly #latest: Table<Activity & { reporter: string }>;
  readonly #loop: Loop;
  #heard: Session | undefined;

  constructor(context: HostContext, members: TeamMembers | (() => void)) {
    this.#context = context;
    this.#onChange = typeof members === 'function' ? members : members.notifyChanged;
    this.#latest = context.journal.table(context.team, 'heard');
    this.#loop = new Loop({ job: 'learn who has shut down', log: context.log, run: () => this.#catchUp() });
    context.link.on('connect', this.#loop.wake);
    if (typeof members === 'function') this.start();
  }

  start(): void {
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
    if (this.#heard !== session) session.presence.subscribeToActivity(this.#note);
    this.#heard = session;
    for (const { name } of session.roster().record.agents) {
      const reporter = this.#reporterOf(name);
      const before = JSON.stringify(this.#latest.get(name));
      const activity = await session.presence.activityOf(name, reporter);
      // What was overheard meanwhile is newer.
      if (activity && JSON.stringify(this.#latest.get(name)) === before) this.#note(name, reporter, activity);
    }
  }

  readonly #note = (agent: string, reporter: string, { state, at }: Activity): void => {
    if (reporter !== this.#reporterOf(agent) || this.#context.journal.broken.aborted) return;
    const had = this.has(agent);
    this.#latest.put(agent, { state, at, reporter });
    if (this.has(agent) !== had) this.#onChange();
  };
}
