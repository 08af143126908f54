// Asks everybody how a team is, and judges it.
import type { Parcel } from '../../broker/mail-store.js';
import { storeFactsOf } from '../../broker/streams.js';
import type { Session } from '../../broker/team-link.js';
import { DAY, isoAt } from '../../core/duration.js';
import { backlogOf, type HostReport } from '../../core/host-report.js';
import type { AgentStatus, Backlog, Failure, HostStatus, TeamStatus } from '../../core/monitoring.js';
import * as judge from '../../core/problems.js';
import { compareText } from '../../core/text.js';
import { troublesIn } from '../../platform/troubles.js';
import { agentStates } from '../agent-states.js';
import { may } from '../permissions.js';
import type { ServedTeam } from '../served-team.js';
import { surveyBoard } from './board-survey.js';

const MOST_PARCELS = 100;
const MOST_COPIES = 1000;
const MOST_FAILURES = 20;

export interface Surveying {
  patienceMs: number;
  signal: AbortSignal;
  /** An agent sees only its own mail among the failures. */
  agent?: string;
}

export async function survey(
  team: ServedTeam,
  { patienceMs, signal, agent: asker }: Surveying,
): Promise<TeamStatus> {
  const session = await team.link.sessionSoon(signal);
  const { record } = await session.refreshRoster();
  const { board } = await team.boards.view(signal);
  const addresses = [...record.agents.map(({ name }) => name), ...record.queues];
  const [states, answers, backlogs, store, syncsEachWrite, failedMail] = await Promise.all([
    agentStates(team, session, signal),
    Promise.all(
      record.hosts
        .map(({ name }) => name)
        .sort()
        .map((name) => callOn(session, name)),
    ),
    Promise.all(addresses.map(async (name) => [name, await backlogOnHub(session, name)] as const)),
    storeFactsOf(session.connection),
    team.syncsEachWrite(session),
    team.traffic.failures(session),
  ]);
  const {
    queues,
    leases,
    deadEnds,
    questions,
    failures: failedTasks,
  } = await surveyBoard(board, record.queues);

  const judging = { nowMs: Date.now(), patienceMs };
  const undelivered = new Map(backlogs);
  const reports = new Map(answers.map(({ host, report }) => [host.name, report]));
  const reportOn = ({ name, host = '' }: AgentStatus) =>
    reports.get(host)?.agents.find((agent) => agent.name === name);
  const agents = states.map((agent): AgentStatus => {
    const { unread, unsent } = reportOn(agent) ?? {};
    return { ...agent, undelivered: undelivered.get(agent.name), unread, unsent };
  });
  const folksOn = (host: string): string[] =>
    agents.flatMap((one) => (one.host === host && one.layout ? one.name : []));
  const deaf = record.agents.flatMap((one) =>
    one.type === 'token' && !one.tokens.some((grant) => may(grant, 'receive')) ? one.name : [],
  );
  const found = [
    ...judge.problemsOfStore({ ...store, syncsEachWrite }),
    ...judge.lasting([...troublesIn(team.log).values()], judging),
    ...answers.flatMap(({ host, report }) =>
      judge.problemsOfHost(host, { report, agents: folksOn(host.name) }, judging),
    ),
    ...agents
      .filter(({ name, host = '', layout }) => (layout ? reports.get(host) : !deaf.includes(name)))
      .flatMap((agent) => judge.problemsOfAgent({ ...agent, isBusy: reportOn(agent)?.isBusy }, judging)),
    ...queues.flatMap((queue) =>
      judge.problemsOfQueue({ ...queue, undelivered: undelivered.get(queue.name) }, judging),
    ),
    ...deadEnds.map(judge.problemOfDeadEnd),
    ...questions.flatMap((question) => judge.problemsOfQuestion(question, judging)),
  ];
  // A layout may know of an agent that does not read, and say it better.
  const problems = found.filter(
    (one, at) =>
      one.code !== 'not_reading' ||
      found.findIndex(({ code, subject }) => code === one.code && subject === one.subject) === at,
  );
  const failures: Failure[] = [
    ...failedMail
      .filter(({ from, to }) => !asker || asker === from || asker === to)
      .map(({ at, messageId = '', from = '', to = '', reason = '' }): Failure => {
        return { at, type: 'message', subject: messageId, reason: `From ${from} to ${to}: ${reason}` };
      }),
    ...answers.flatMap(({ report }) => (asker ? [] : (report?.failures ?? []))),
    ...failedTasks,
  ];
  return {
    ...{ team: team.team, at: isoAt(judging.nowMs), healthy: problems.length === 0, problems },
    hosts: answers.map(({ host }) => host),
    agents,
    queues: queues.map(({ name, pending, inProgress, stuck }) => ({ name, pending, inProgress, stuck })),
    leases,
    failures: failures
      .filter(({ at }) => judging.nowMs - Date.parse(at) < DAY)
      .sort((a, b) => compareText(b.at, a.at))
      .slice(0, MOST_FAILURES),
    server: { version: session.connection.serverVersion, syncsEachWrite },
  };
}

async function callOn(session: Session, name: string): Promise<{ host: HostStatus; report?: HostReport }> {
  const report = await session.rollCall.reportOf(name);
  if (report) return { host: { name, online: true, lastSeen: report.at, version: report.release }, report };
  const seen = await session.presence.lastSeen(name);
  return { host: { name, online: false, lastSeen: seen && isoAt(seen.atMs), version: seen?.release } };
}

async function backlogOnHub(session: Session, to: string): Promise<Backlog | undefined> {
  const parcels: Parcel[] = [];
  let [copies, hasMore] = [0, false];
  for await (const parcel of session.mail.find({ to })) {
    hasMore = parcels.length === MOST_PARCELS || copies >= MOST_COPIES;
    if (hasMore) break;
    parcels.push(parcel);
    copies += parcel.envelopes.length;
  }
  const waiting = new Set<string>();
  let sinceMs = Infinity;
  const settled = await Promise.all(parcels.map((parcel) => session.receipts.settledOn(parcel)));
  for (const [at, { envelopes, storedAtMs }] of parcels.entries()) {
    for (const { id } of envelopes.filter((envelope) => !settled[at]?.has(envelope.id))) {
      waiting.add(id);
      sinceMs = Math.min(sinceMs, storedAtMs);
    }
  }
  return backlogOf(waiting.size, sinceMs, hasMore);
}
