import { EventEmitter } from 'node:events';
import { BoardKeeper } from '../board/board-keeper.js';
import { type Session, type TeamAccess, TeamLink } from '../broker/team-link.js';
import type { Logger } from '../core/logger.js';
import type { Roster } from '../core/roster.js';
import { hashOf } from '../identity/secrets.js';
import { onAbort, Scope } from '../platform/waiting.js';
import type { Call } from './calls.js';
import {
  defaultSender,
  mayActAs,
  type Principal,
  principalOf,
  refusalToActAs,
  unknownToken,
} from './principal.js';

interface Team {
  link: TeamLink;
  boards: BoardKeeper;
  log: Logger;
}

/** A call whose token is good. */
export interface Caller extends Team {
  team: string;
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

/** A gateway's connections, one for each team. A token opens its own team's and no other. */
export class Teams extends EventEmitter<{ change: [] }> {
  readonly #directory: () => TeamAccess[];
  readonly #log: Logger;
  readonly #teams = new Map<string, Team>();
  #closed = false;

  constructor(directory: () => TeamAccess[], log: Logger) {
    super();
    this.#directory = directory;
    this.#log = log;
    // Leases must run out even in a team whose clients are all gone.
    this.#openNewTeams();
  }

  get areAllConnected(): boolean {
    return [...this.#teams.values()].every(({ link }) => link.session !== undefined);
  }

  async authenticate(call: Call): Promise<Caller> {
    const { team: name, secret } = call.token();
    if (!this.#teams.has(name)) this.#openNewTeams();
    const team = this.#teams.get(name);
    if (!team) throw unknownToken();
    const session = await team.link.sessionSoon(call.signal);
    const secretHash = hashOf(secret);
    const principal =
      principalOf(session.roster(), secretHash) ?? principalOf(await session.refreshRoster(), secretHash);
    if (!principal) throw unknownToken();
    const allowed = new Scope([call.signal]);
    const checkToken = (roster: Roster): void => {
      if (!principalOf(roster, secretHash)) allowed.end(unknownToken());
    };
    team.link.on('roster', checkToken);
    onAbort(allowed.signal, () => team.link.off('roster', checkToken));
    return { ...team, team: name, session, principal, signal: allowed.signal };
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.all(
      [...this.#teams.values()].flatMap(({ link, boards }) => [boards.close(), link.close()]),
    );
  }

  #openNewTeams(): void {
    for (const access of this.#closed ? [] : this.#directory()) {
      if (this.#teams.has(access.team)) continue;
      const log = this.#log.child({ team: access.team });
      const link = new TeamLink(access, log);
      link.on('connect', () => this.emit('change')).on('away', () => this.emit('change'));
      link.start();
      this.#teams.set(access.team, { link, log, boards: new BoardKeeper(link, log) });
    }
  }
}
