import type { Session } from '../../broker/connection/team-link.js';
import { PostriderError } from '../../core/errors.js';
import type { ServedTeam } from '../served-team.js';
import { defaultSender, mayActAs, type Principal, refusalToActAs } from './principal.js';

/** An authenticated call, with the team that its token belongs to. */
export interface Caller extends ServedTeam {
  session: Session;
  principal: Principal;
  /** Ends with the call, or as soon as the token is no longer valid. */
  signal: AbortSignal;
}

/** The agent that a call acts as. Throws unless the roster lets its token act as that agent. */
export async function agentOf({ session, principal }: Caller, requested: string): Promise<string> {
  const agent = requested || defaultSender(session.roster(), principal);
  if (await session.rosterAllows((roster) => mayActAs(roster, principal, agent))) return agent;
  throw refusalToActAs(principal, agent);
}

/** Shows the token's agent as online for as long as the call stays open. */
export function countAsOnline({ presence, principal, signal }: Caller): void {
  if (principal.type === 'agent' && !principal.task && !principal.isSession)
    presence.add({ agent: principal.name }, signal);
}

export function assertHost({ principal }: Caller): void {
  if (principal.type !== 'host')
    throw new PostriderError('denied', "Only a host may do that, and this is an agent's token");
}
