import type { Present } from '../broker/roll-call.js';
import type { Session } from '../broker/team-link.js';
import type { Activity } from '../core/activity.js';
import { GATEWAY } from '../core/names.js';
import { compareText } from '../core/text.js';
import type { Agent, AgentState } from '../core/vocabulary.js';
import type { ServedTeam } from './served-team.js';

export async function agentStates(
  { boards }: ServedTeam,
  session: Session,
  signal: AbortSignal,
): Promise<Agent[]> {
  const roster = await session.refreshRoster();
  const { agents, hosts } = roster.record;
  const { board } = await boards.view(signal);
  const onHosts = hosts.map(async ({ name }) =>
    (await session.rollCall.onHost(name)).filter(({ agent }) => roster.hasFolderOn(name, agent)),
  );
  const present = (await Promise.all([session.rollCall.onGateways(), ...onHosts])).flat();
  await board.catchUp();

  const statuses = agents.map(async (agent): Promise<Agent> => {
    const { name } = agent;
    const hasFolder = agent.type === 'folder';
    const activity = await session.presence.activityOf(name, hasFolder ? agent.host : GATEWAY);
    const here = present.filter((other) => other.agent === name);
    const held = board.index.heldBy(name);
    // A runner has a stream to show that it lives. A holder without one has only its lease.
    const isThere = here.length > 0 || (!hasFolder && held.some(({ holder }) => holder === name));
    return {
      name,
      ...(agent.type !== 'token' && { host: agent.host }),
      ...(hasFolder && { layout: agent.layout }),
      state: isThere ? stateOf(here, activity, held.length > 0) : 'offline',
      ...(activity && activity.state !== 'working' && { summary: activity.summary, since: activity.at }),
      instances: [...new Set(here.flatMap(({ instance }) => instance ?? []))].sort(),
      taskIds: held.map(({ id }) => id).sort((a, b) => a - b),
    };
  });
  return (await Promise.all(statuses)).sort((a, b) => compareText(a.name, b.name));
}

function stateOf(here: Present[], activity: Activity | undefined, holdsTasks: boolean): AgentState {
  const hasRunners = here.some(({ instance }) => instance !== undefined);
  if (hasRunners) return holdsTasks ? 'working' : 'idle';
  if (activity?.state === 'stopped') return 'offline';
  const awaitsTasks = !holdsTasks && here.some(({ takesTasks }) => takesTasks);
  return activity?.state === 'idle' || awaitsTasks ? 'idle' : 'working';
}
