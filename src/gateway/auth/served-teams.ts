import { EventEmitter } from 'node:events';
import type { Session, TeamAccess } from '../../broker/connection/team-link.js';
import { adviceOn } from '../../core/monitoring/advice.js';
import { messageOf, PostriderError } from '../../core/errors.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { hashOf } from '../../identity/secrets.js';
import { taskIdIn } from '../../identity/task-tokens.js';
import { onAbort } from '../../platform/async/abort.js';
import type { Call } from '../server/calls.js';
import type { Settling } from '../monitor/traffic-meter.js';
import { assertMayCall } from './permissions.js';
import {
  defaultSender,
  mayActAs,
  type Principal,
  principalOf,
  refusalOfToken,
  refusalToActAs,
  unknownToken,
} from './principal.js';
import { RateLimiter } from './rate-limiter.js';
import { openTeam, type ServedTeam, type GatewayContext } from '../served-team.js';
import { SharedLookups } from './shared-lookups.js';
import { type Holder, TaskTokenCheck } from './task-token-check.js';
import { watchToken } from './token-watch.js';

/** A call whose token is good. */
export interface Caller extends ServedTeam {
  session: Session;
  principal: Principal;
  /** Ends with the call, or as soon as the token is no longer good. */
  signal: AbortSignal;
}

/** The agent that a call acts as, once the roster agrees. */
export async function agentOf({ session, principal }: Caller, requested: string): Promise<string> {
  const agent = requested || defaultSender(session.roster(), principal);
  if (await session.rosterAllows((roster) => mayActAs(roster, principal, agent))) return agent;
  throw refusalToActAs(principal, agent);
}

/** For a call that stays open: its token's agent is online meanwhile. */
export function countAsOnline({ attendance: presence, principal, signal }: Caller): void {
  if (principal.type === 'agent' && !principal.task) presence.add({ agent: principal.name }, signal);
}

export function beyondTaskToken(id: number): PostriderError {
  return new PostriderError(
    'denied',
    `This token is limited to reading task ${id}, and to sending and asking`,
    { reason: 'task_token' },
  );
}

/** A gateway's connections, one for each team. A token opens its own team's and no other. */
export class ServedTeams extends EventEmitter<{ change: []; settled: [Settling] }> {
  readonly #directory: () => TeamAccess[];
  readonly #context: GatewayContext;
  readonly #log: Logger;
  readonly #teams = new Map<string, ServedTeam & { jwt: string }>();
  readonly #rates = new RateLimiter();
  readonly #lookups = new SharedLookups();
  readonly #taskTokens = new TaskTokenCheck();
  #closed = false;

  constructor(directory: () => TeamAccess[], context: GatewayContext, log: Logger) {
    super();
    this.#directory = directory;
    this.#context = context;
    this.#log = log;
    // Leases must run out even in a team whose clients are all gone.
    this.followDirectory();
  }

  get areAllConnected(): boolean {
    return [...this.#teams.values()].every(({ link }) => link.session !== undefined);
  }

  all(): ServedTeam[] {
    this.followDirectory();
    return [...this.#teams.values()];
  }

  named(name: string): ServedTeam | undefined {
    if (!this.#teams.get(name)?.link.session) this.followDirectory();
    return this.#teams.get(name);
  }

  /** A task's token is refused unless the call says that it takes one. */
  async authenticate(call: Call, { takesTaskToken = false } = {}): Promise<Caller> {
    const { team: name, secret } = call.token();
    const taskId = taskIdIn(secret);
    const known = this.#teams.get(name);
    const team = known?.link.session ? known : await this.#lookFor(name, call.signal);
    if (!team) throw unknownToken(taskId);
    onAbort(
      call.signal,
      onAbort(team.closed, () => call.refuse(unknownToken(taskId))),
    );
    const session = await team.link.sessionSoon(call.signal);
    let holder: Holder | undefined;
    if (taskId !== undefined) {
      const { board } = await team.boards.view(call.signal);
      holder = await this.#taskTokens.holderWith(hashOf(secret), taskId, board);
      if (!holder) throw unknownToken(taskId);
    }
    // A task's token can do no more, and lasts no longer, than the token that claimed the task.
    const secretHash = holder?.credential ?? hashOf(secret);
    let owner = principalOf(session.roster(), secretHash);
    if (!owner) {
      // It may be newer than our roster.
      await this.#lookups.run(session, () => session.refreshRoster());
      owner = principalOf(session.roster(), secretHash);
    }
    if (!owner) throw refusalOfToken(session.roster(), secretHash);
    this.#rates.admit(secretHash, call, session.roster().record.limits);
    if (holder && !takesTaskToken) throw beyondTaskToken(holder.task.id);
    assertMayCall(owner.grant, call.method);
    watchToken(call, team.link, session.roster(), secretHash);
    const principal: Principal = holder
      ? { type: 'agent', name: holder.name, task: holder.task, grant: owner.grant }
      : owner;
    return { session, principal, signal: call.signal, ...team };
  }

  /** Opens teams that are new, and closes those that were deleted. */
  followDirectory(): void {
    const listed = this.#closed ? [] : this.#readDirectory();
    for (const [name, team] of this.#teams) {
      if (this.#closed || listed.some(({ login }) => login.jwt === team.jwt)) continue;
      this.#teams.delete(name);
      void team.close();
      this.emit('change');
    }
    for (const access of listed.filter(({ team }) => !this.#teams.has(team))) {
      const team = openTeam(access, this.#context, this.#log.child({ team: access.team }));
      team.link.on('connect', () => this.emit('change')).on('away', this.#onAway);
      team.traffic.meter.on('settled', (settling) => this.emit('settled', settling));
      this.#teams.set(access.team, { ...team, jwt: access.login.jwt });
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all([...this.#teams.values()].map((team) => team.close()));
  }

  #readDirectory(): TeamAccess[] {
    const problems = this.#log.problems;
    try {
      const listed = this.#directory();
      problems.delete(this);
      return listed;
    } catch (error) {
      const since = problems.get(this)?.since ?? new Date().toISOString();
      const job = 'read the list of teams';
      // Every team sees this, and the error may name one of them.
      const text = `A gateway cannot ${job}: its log has the cause`;
      problems.set(this, { code: 'job_failing', subject: job, text, fix: adviceOn(error), since });
      throw error;
    }
  }

  /** While the store is away, a team that does not exist gets the same answer as one that does. */
  async #lookFor(name: string, signal: AbortSignal): Promise<ServedTeam | undefined> {
    await this.#lookups.run(this, () => this.followDirectory());
    const links = [...this.#teams.values()].map(({ link }) => link);
    if (!this.#teams.has(name) && !links.some(({ session }) => session)) await links[0]?.sessionSoon(signal);
    return this.#teams.get(name);
  }

  readonly #onAway = (): void => {
    this.emit('change');
    try {
      this.followDirectory();
    } catch (error) {
      this.#log.warn({ cause: messageOf(error) }, 'Cannot read the list of teams');
    }
  };
}
