import type { GatewayAnswer, Present } from '../../broker/team/presence-poll.js';
import type { Session, TeamLink } from '../../broker/connection/team-link.js';
import type { Activity } from '../../core/team/activity.js';
import { MAX_LISTED } from '../../core/monitoring/host-report.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Problem } from '../../core/monitoring/team-status.js';
import { GATEWAY } from '../../core/team/names.js';
import { shortened } from '../../core/text/text.js';
import { Loop } from '../../platform/async/loop.js';
import { onAbort } from '../../platform/async/abort.js';
import type { Service } from '../../platform/async/service.js';

/**
 * An agent that calls the command line now and then has no open stream, so it counts as online this long
 * after it sent.
 */
const LINGER_MS = 30_000;

/** So that an answer always fits in one message. */
const MAX_SESSION_PROBLEMS = 100;

/** What an open session has last reported. */
export interface SessionPresence {
  present: Present;
  problems: Problem[];
}

const storedStateOf = async ({ presence }: Session, agent: string): Promise<Activity['state']> =>
  (await presence.activityOf(agent, GATEWAY))?.state ?? 'working';

/** Tracks the agents that are connected to this gateway and their activity, and answers presence polls. */
export class Presence implements Service {
  readonly #link: TeamLink;
  readonly #log: Logger;
  readonly #title: string;
  readonly #subscriber: Loop;
  readonly #open = new Set<Present>();
  readonly #sessions = new Set<() => SessionPresence>();
  readonly #lastSentAt = new Map<string, number>();
  /** Agents whose record is known to need no `working` written over it. */
  readonly #knownWorking = new Set<string>();

  constructor(link: TeamLink, log: Logger, title: string) {
    this.#link = link;
    this.#log = log;
    this.#title = title;
    const run = async (): Promise<void> => link.session?.presencePoll.answerAsGateway(this.answer);
    this.#subscriber = new Loop({ job: 'answer presence polls', log, run });
  }

  start(): void {
    this.#link.on('connect', (session) => {
      this.#knownWorking.clear();
      session.presence.subscribeToActivity((agent) => this.#knownWorking.delete(agent));
      this.#subscriber.wake();
    });
  }

  stop(): Promise<void> {
    return this.#subscriber.stop();
  }

  add(present: Present, until: AbortSignal): void {
    this.#open.add(present);
    onAbort(until, () => this.#open.delete(present));
  }

  addSession(current: () => SessionPresence, until: AbortSignal): void {
    this.#sessions.add(current);
    onAbort(until, () => this.#sessions.delete(current));
  }

  /** Like `add`, for a call that waits for work: an agent that makes one has been started again. */
  async addListener(session: Session, present: Present, until: AbortSignal): Promise<void> {
    const { agent } = present;
    this.add(present, until);
    if (this.#knownWorking.has(agent)) return;
    if ((await storedStateOf(session, agent)) !== 'idle')
      await this.report(session, agent, { state: 'working' });
  }

  noteSending(agent: string): void {
    this.#lastSentAt.set(agent, performance.now());
  }

  /** Does nothing for an agent that a relay reports on. */
  async report(session: Session, agent: string, activity: Omit<Activity, 'at'>): Promise<void> {
    const isWorking = activity.state === 'working';
    if (session.roster().agent(agent)?.type === 'folder' || (isWorking && this.#knownWorking.has(agent)))
      return;
    if (isWorking) this.#knownWorking.add(agent);
    else this.#knownWorking.delete(agent);
    try {
      if (isWorking && (await storedStateOf(session, agent)) === 'working') return;
      await session.presence.setActivity(agent, { ...activity, at: new Date().toISOString() });
    } catch {
      // The call that brought the update has done its work, and must not fail for this.
      this.#knownWorking.delete(agent);
    }
  }

  readonly answer = (): GatewayAnswer => {
    const lingering = [...this.#lastSentAt].filter(([, at]) => performance.now() - at < LINGER_MS);
    const sessions = [...this.#sessions].map((current) => current());
    const own = this.#log.problems
      .ofTeam()
      .slice(0, MAX_LISTED)
      .map((problem) => ({ ...problem, text: `${shortened(problem.text, 900)} (${this.#title})` }));
    return {
      present: [
        ...this.#open,
        ...sessions.map(({ present }) => present),
        ...lingering.map(([agent]) => ({ agent, isActive: true })),
      ],
      problems: [...own, ...sessions.flatMap(({ problems }) => problems).slice(0, MAX_SESSION_PROBLEMS)],
    };
  };
}
