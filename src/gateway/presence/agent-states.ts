import type { GatewayAnswer, Present } from '../../broker/team/presence-poll.js';
import type { Session } from '../../broker/connection/team-link.js';
import type { Activity } from '../../core/team/activity.js';
import { GATEWAY } from '../../core/team/names.js';
import { compareText } from '../../core/text/text.js';
import { registrationOf } from '../../core/team/session-names.js';
import type { Agent, SessionInfo } from '../../core/vocabulary.js';
import { type PolledHost, pollHosts } from '../monitor/host-poll.js';
import type { ServedTeam } from '../served-team.js';

interface TeamAnswers {
  agents: Agent[];
  hosts: PolledHost[];
  /** This gateway's answer comes first. */
  gateways: (GatewayAnswer | 'silent')[];
}

export async function agentStates(team: ServedTeam, session: Session, signal: AbortSignal): Promise<Agent[]> {
  return (await pollTeam(team, session, { signal, withReport: false })).agents;
}

/** Asks each host and each gateway once. */
export async function pollTeam(
  { boards, presence, traffic, backlog }: ServedTeam,
  session: Session,
  { signal, withReport }: { signal: AbortSignal; withReport: boolean },
): Promise<TeamAnswers> {
  const roster = await session.refreshRoster();
  const { board } = await boards.view(signal);
  const [hosts, others] = await Promise.all([
    pollHosts(session, { withReport, traffic, backlog }),
    session.presencePoll.onOtherGateways(),
  ]);
  const gateways = [presence.answer(), ...others];
  const present = [...gateways, ...hosts].flatMap((answer) => (answer === 'silent' ? [] : answer.present));
  const reported = gateways.flatMap((answer) => (answer === 'silent' ? [] : answer.problems));
  await board.catchUp();

  const statuses = roster.record.agents.map(async (agent): Promise<Agent> => {
    const { name } = agent;
    const hasFolder = agent.type === 'folder';
    const activity = await session.presence.activityOf(name, hasFolder ? agent.host : GATEWAY);
    const connections = present.filter((other) => other.agent === name);
    const held = board.index.heldBy(name);
    const registration = registrationOf(agent);
    const open = openSessionIn(connections);
    // A runner has a stream to show that it lives. A holder without one has only its lease.
    const isOnline = registration
      ? open !== undefined
      : connections.length > 0 || (!hasFolder && held.some(({ holder }) => holder === name));
    const client = (open ?? registration)?.client;
    const host = roster.record.hosts.find(({ secretHash }) => secretHash === registration?.owner)?.name;
    const problems = open ? reported.filter(({ subject }) => subject === name) : [];
    const isUnanswered = hasFolder
      ? hosts.some(({ host, isSilent }) => host.name === agent.host && isSilent)
      : !isOnline && others.includes('silent');
    const state = stateOf({ connections, activity, isOnline, isUnanswered, holdsTasks: held.length > 0 });
    const isOverruled = open !== undefined && state.state === 'working';
    return {
      name,
      ...(agent.type !== 'token' && { host: agent.host }),
      ...(hasFolder && { layout: agent.layout }),
      ...state,
      ...(activity &&
        activity.state !== 'working' &&
        !isOverruled && { summary: activity.summary, since: activity.at }),
      instances: [...new Set(connections.flatMap(({ instance }) => instance ?? []))].sort(),
      taskIds: held.map(({ id }) => id).sort((a, b) => a - b),
      ...(client && { session: { client, host, state: open?.state, problems } }),
    };
  });
  const agents = (await Promise.all(statuses)).sort((a, b) => compareText(a.name, b.name));
  return { agents, hosts, gateways };
}

const BUSIEST_FIRST = ['working', 'waiting', 'idle', undefined, 'gone'] as const;

/** Several sessions may speak for a mounted agent, and the busiest counts. */
function openSessionIn(connections: Present[]): Pick<SessionInfo, 'client' | 'state'> | undefined {
  return connections
    .flatMap(({ session }) => session ?? [])
    .sort((a, b) => BUSIEST_FIRST.indexOf(a.state) - BUSIEST_FIRST.indexOf(b.state))[0];
}

interface Evidence {
  connections: Present[];
  activity: Activity | undefined;
  isOnline: boolean;
  /** The host or gateway that would know more has not answered. */
  isUnanswered: boolean;
  holdsTasks: boolean;
}

function stateOf(evidence: Evidence): Pick<Agent, 'state' | 'stateSeen'> {
  const { connections, activity, isOnline, isUnanswered, holdsTasks } = evidence;
  if (!isOnline) return { state: 'offline', stateSeen: !isUnanswered };
  const hasRunners = connections.some(({ instance }) => instance !== undefined);
  const reported = openSessionIn(connections)?.state;
  if (reported === 'working' || reported === 'waiting') return { state: 'working', stateSeen: true };
  if (hasRunners) return { state: holdsTasks ? 'working' : 'idle', stateSeen: true };
  if (reported) return { state: reported === 'idle' ? 'idle' : 'offline', stateSeen: true };
  if (activity?.state === 'stopped') return { state: 'offline', stateSeen: true };
  // It may have taken or sent mail since its idle notice, and the team must not look idle meanwhile.
  if (isUnanswered) return { state: 'working', stateSeen: false };
  if (activity?.state === 'idle') return { state: 'idle', stateSeen: true };
  const isActive = connections.some((one) => one.isActive);
  if (!holdsTasks && connections.some(({ takesTasks }) => takesTasks))
    return { state: 'idle', stateSeen: isActive };
  // A relay claims tasks for its agents, whether or not they run.
  return {
    state: 'working',
    stateSeen: isActive || (holdsTasks && !connections.some((one) => one.takesTasks)),
  };
}
