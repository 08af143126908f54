// What revoking does to a team's record. Like the rules in team-rules.ts, it changes a draft.
import { PostriderError } from '../../core/errors.js';
import type { Revocable, RevokeResult, RevokeOptions } from '../../core/team/grants.js';
import { holderOf } from '../../core/team/roster.js';
import { registrationOf } from '../../core/team/session-names.js';
import type { TeamRecord } from '../node/hub-home.js';
import { OWN_HOST, removeAgent } from './team-rules.js';

/** What the name stands for. One that is revoked already counts, so that the call can be repeated. */
export function revocableNamed(team: TeamRecord, { name, type }: RevokeOptions): Revocable {
  const agent = team.agents.find((other) => other.name === name);
  const isHost =
    team.hosts.some((host) => host.name === name) || team.invitations.some(({ host }) => host === name);
  const fits = (found: Revocable): boolean => (type ?? found) === found;
  const live = [...(isHost ? ['host' as const] : []), ...(agent?.type === 'token' ? [agent.type] : [])];
  const [only, another] = live.filter(fits);
  if (another) {
    throw new PostriderError(
      'invalid',
      `Team ${team.name} has both a host and a token named "${name}": add --host or --token`,
    );
  }
  if (only === 'host' && name === OWN_HOST)
    throw new PostriderError('wrong_state', `"${name}" is the hub's own home, which cannot be revoked`);
  if (only) return only;
  if (agent && agent.type !== 'token' && type !== 'host') {
    throw new PostriderError(
      'not_found',
      `"${name}" is an agent on host ${agent.host}: revoke that host, or unmount the agent there`,
    );
  }
  const earlier = team.revocations.findLast((other) => other.name === name && fits(other.type));
  if (earlier) return earlier.type;
  throw new PostriderError('not_found', `Team ${team.name} has no ${type ?? 'host or token'} "${name}"`);
}

export function revoke(team: TeamRecord, revoking: RevokeOptions): RevokeResult {
  const { name, keepNames } = revoking;
  const type = revocableNamed(team, revoking);
  const host = type === 'host' ? team.hosts.find((other) => other.name === name) : undefined;
  const own = team.agents.filter((agent) =>
    type === 'host' ? holderOf(agent) === name : agent.type === 'token' && agent.name === name,
  );
  const tokens = own.flatMap((agent) => (agent.type === 'token' ? agent.tokens : []));
  const secretHashes = (host ? [host] : tokens).map(({ secretHash }) => secretHash);
  const registered = team.agents.filter((agent) => secretHashes.includes(registrationOf(agent)?.owner ?? ''));
  const held = [...own, ...registered];
  const agents = held.map((agent) => agent.name);
  const isInvited = type === 'host' && team.invitations.some((invitation) => invitation.host === name);
  if (!host && !isInvited && held.length === 0) return { type, agents, keptAgents: [] };

  team.revocations.push({ type, name, atMs: Date.now(), secretHashes, agents, signingKey: host?.signingKey });
  team.hosts = team.hosts.filter((other) => other !== host);
  // The used one too: with its host gone, it would work again.
  if (isInvited) team.invitations = team.invitations.filter((invitation) => invitation.host !== name);
  for (const agent of held) removeAgent(team, agent);
  const keptAgents = keepNames ? held.flatMap((agent) => (agent.type === 'cli' ? [] : agent.name)) : [];
  for (const kept of keptAgents) team.agents.push({ type: 'token', name: kept, tokens: [] });
  return { type, agents, keptAgents };
}
