import { noteWakeFailing } from '../agents/kit/wake-problem.js';
import type { AgentClient, ClientSession, SessionContext } from '../agents/port.js';
import type { Postrider } from '../client/postrider.js';
import type { WakeSettings } from '../config/wake-settings.js';
import { hasCode, messageOf, PostriderError } from '../core/errors.js';
import { backoffMs, SECOND } from '../core/text/duration.js';
import { Scope, within } from '../platform/async/abort.js';
import { Condition } from '../platform/async/condition.js';
import type { Service } from '../platform/async/service.js';
import { SessionMember } from './member.js';
import { ToolError } from './text/guidance.js';

/** A tool waits this long for a first connection. */
const OPENING_MS = 20 * SECOND;

/** A way into a team. Without a name, the agent is that of the client's token. */
export interface TeamClient {
  client: Postrider;
  team: string;
  name?: string;
}

export interface ConnectionOptions {
  context: SessionContext;
  wakeSettings: WakeSettings;
  /** Asked for each new session on the hub, so a home that joins a team later is noticed. */
  access: (defaultName: string) => Promise<TeamClient>;
  onJoined?: () => void;
}

type ConnectionState =
  | { is: 'opening' }
  | { is: 'open'; member: SessionMember }
  | { is: 'failed'; error: unknown }
  | { is: 'subagent' };

/** Keeps a client's session in its team: it takes a name, and takes one again whenever the hub has ended that. */
export class TeamConnection implements Service {
  readonly clientSession: ClientSession | undefined;
  readonly #options: ConnectionOptions;
  readonly #client: Pick<AgentClient, 'name' | 'defaultAgent'>;
  readonly #changes = new Condition();
  readonly #life = new Scope([]);
  readonly #news: string[] = [];
  #state: ConnectionState = { is: 'opening' };
  #lastName: string | undefined;
  #running: Promise<void> | undefined;

  constructor(
    client: Pick<AgentClient, 'name' | 'defaultAgent'> & Partial<Pick<AgentClient, 'sessionOf'>>,
    options: ConnectionOptions,
  ) {
    this.#client = client;
    this.#options = options;
    this.clientSession = client.sessionOf?.(options.context);
  }

  /** It waits for neither the client nor the hub. */
  start(): void {
    this.clientSession?.on('change', this.#changes.notify);
    this.#running = this.#run();
  }

  async stop(): Promise<void> {
    this.#life.end();
    await Promise.all([this.#running, this.clientSession?.stop()]);
  }

  /** Throws what keeps the session out of its team, after a fresh try. */
  async member(signal: AbortSignal): Promise<SessionMember> {
    if (this.#state.is === 'failed') this.#enter({ is: 'opening' });
    await within(new Scope([signal, this.#life.signal], OPENING_MS), (waiting) =>
      this.#changes.until(() => this.#state.is !== 'opening' || this.#isGone(), waiting),
    );
    const state = this.#state;
    if (this.#isGone())
      throw new ToolError("This session's window is closed, so it has left the team. Stop here.");
    if (state.is === 'open') return state.member;
    if (state.is === 'failed') throw state.error;
    if (state.is === 'opening') throw new PostriderError('unreachable', 'It has not answered yet');
    throw new ToolError('You are a subagent. Only your main session is in the team: report to it instead.');
  }

  unreadCount(): number {
    return this.#state.is === 'open' ? this.#state.member.mailbox.unreadCount() : 0;
  }

  /** What the model has yet to be told. It is kept for the next result unless this one is written. */
  takeNews(written: Promise<boolean>): string[] {
    const news = this.#news.splice(0, 10);
    void written.then((isWritten) => isWritten || this.#news.unshift(...news));
    return news;
  }

  readonly #tell = (news: string): void => {
    this.#news.push(news);
  };

  #isGone(): boolean {
    return this.clientSession?.state === 'gone';
  }

  #enter(state: ConnectionState): void {
    this.#state = state;
    this.#changes.notify();
  }

  async #run(): Promise<void> {
    const { signal } = this.#life;
    await this.#startClientSession();
    if (this.clientSession?.isSubagent) {
      this.#enter({ is: 'subagent' });
      return;
    }
    this.clientSession?.mountedAgent?.startWaking(async (mail) =>
      this.#state.is === 'open' ? this.#state.member.client.threads.pausedAmong(mail) : new Set(),
    );
    let failures = 0;
    while ((await this.#changes.until(() => !this.#isGone(), signal)) && !signal.aborted) {
      try {
        await this.#serve();
        failures = 0;
      } catch (error) {
        if (failures++ === 0 && !hasCode(error, 'cancelled'))
          this.#options.context.log.warn(
            { cause: messageOf(error) },
            'Cannot join the team; will keep trying',
          );
        this.#enter({ is: 'failed', error });
        const pauseMs = backoffMs(failures, 250, (hasCode(error, 'unreachable') ? 2 : 30) * SECOND);
        await within(new Scope([signal], pauseMs), (pausing) =>
          this.#changes.until(() => this.#state.is === 'opening', pausing),
        );
      }
    }
  }

  /** The tools work without it. */
  async #startClientSession(): Promise<void> {
    try {
      await this.clientSession?.start();
    } catch (error) {
      noteWakeFailing(this.#options.context.log, this, {
        client: this.#client.name,
        cause: messageOf(error),
      });
    }
  }

  /** One session on the hub, from its start to its end. */
  async #serve(): Promise<void> {
    const { context, wakeSettings, access } = this.#options;
    const { clientSession } = this;
    const mounted = clientSession?.mountedAgent;
    const { client, team, name } = await access(this.#client.defaultAgent);
    const serving = new Scope([this.#life.signal]);
    try {
      const hubSession = await client.openSession({
        ...{ name: mounted?.name ?? name, mounted: mounted !== undefined },
        ...{ client: this.#client.name, project: context.folder, signal: serving.signal },
      });
      void hubSession.ended.then(serving.end);
      const member = new SessionMember({
        team,
        context,
        hubSession,
        clientSession,
        mounted,
        wakeSettings,
        tell: this.#tell,
      });
      try {
        await member.start();
        this.#tellName(hubSession.agent, hubSession.wanted);
        this.#enter({ is: 'open', member });
        this.#options.onJoined?.();
        await this.#changes.until(() => this.#isGone(), serving.signal);
      } finally {
        this.#enter({ is: 'opening' });
        await member.stop();
        await hubSession.close();
      }
    } finally {
      serving.end();
      client.close();
    }
  }

  #tellName(name: string, wanted: string): void {
    if (name !== (this.#lastName ?? wanted)) {
      const why = name === wanted ? '' : `, because ${wanted} is taken. Mail to ${wanted} does not reach you`;
      this.#tell(`Your name in the team is ${name}${why}.`);
    }
    this.#lastName = name;
  }
}
