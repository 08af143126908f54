// Who a token is, and whom it may act as.
import { PostriderError } from '../core/errors.js';
import { cliAgentOf } from '../core/names.js';
import { holderOf, type Roster } from '../core/roster.js';
import { quoted } from '../core/text.js';

export interface Principal {
  type: 'host' | 'agent';
  name: string;
  /** Set for a token that is limited to one task and to sending. */
  task?: { id: number; lease: string };
}

export function principalOf(roster: Roster, secretHash: string): Principal | undefined {
  const { hosts, agents } = roster.record;
  const agent = agents.find((found) => found.type === 'token' && found.secretHashes.includes(secretHash));
  if (agent) return { type: 'agent', name: agent.name };
  const host = hosts.find((found) => found.secretHash === secretHash);
  return host && { type: 'host', name: host.name };
}

export function mayActAs(roster: Roster, { type, name, task }: Principal, agentName: string): boolean {
  const agent = roster.agent(agentName);
  if (!agent) return false;
  return type === 'agent'
    ? (agent.type === 'token' || task !== undefined) && agentName === name
    : holderOf(agent) === name;
}

export function refusalToActAs({ type, name }: Principal, agentName: string): PostriderError {
  const why = type === 'agent' ? `this token is for "${name}"` : `host ${name} does not hold that name`;
  return new PostriderError('denied', `Cannot act as ${quoted(agentName)}: ${why}`);
}

export function defaultReader({ type, name }: Principal): string {
  return type === 'agent' ? name : cliAgentOf(name);
}

export function defaultSender(roster: Roster, principal: Principal): string {
  if (principal.type === 'agent') return principal.name;
  const [only, another] = roster.record.agents.filter(({ name }) => roster.hasFolderOn(principal.name, name));
  return only && !another ? only.name : defaultReader(principal);
}

/** The same for a wrong team as for a wrong secret, so that nobody learns which teams exist. */
export function unknownToken(): PostriderError {
  return new PostriderError('unauthenticated', 'This hub did not issue that token, or it is no longer valid');
}
