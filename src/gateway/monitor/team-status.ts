// Polls a team's hosts, gateways and store, and finds its problems.
import { problemsOfCopies } from '../../broker/team/host-record.js';
import { storeFactsOf } from '../../broker/streams.js';
import type { Session } from '../../broker/connection/team-link.js';
import { DAY, isoAt } from '../../core/text/duration.js';
import type {
  AgentStatus,
  Failure,
  Problem,
  QuestionStatus,
  TeamStatus,
} from '../../core/monitoring/team-status.js';
import * as rules from '../../core/monitoring/problems.js';
import { compareText } from '../../core/text/text.js';
import { pollTeam } from '../presence/agent-states.js';
import { may } from '../auth/permissions.js';
import { grantsFor } from '../auth/principal.js';
import type { ServedTeam } from '../served-team.js';
import { boardStatusOf } from './board-status.js';

const MAX_QUESTIONS = 20;
const MAX_FAILURES = 20;

interface StatusOptions {
  patienceMs: number;
  signal: AbortSignal;
  /** An agent sees only its own mail among the questions and failures. */
  agent?: string;
}

export async function teamStatusOf(
  team: ServedTeam,
  { patienceMs, signal, agent: asker }: StatusOptions,
): Promise<TeamStatus> {
  const session = await team.link.sessionSoon(signal);
  const roster = await session.refreshRoster();
  const { record } = roster;
  const { board } = await team.boards.view(signal);
  const addresses = [...record.agents.map(({ name }) => name), ...record.queues];
  const [
    { agents: states, hosts: answers, gateways },
    onHub,
    store,
    syncsEachWrite,
    failedMail,
    copies,
    loops,
  ] = await Promise.all([
    pollTeam(team, session, { signal, withReport: true }),
    Promise.all(addresses.map(async (name) => [name, await team.backlog.waitingFor(session, name)] as const)),
    storeFactsOf(session.connection),
    team.syncsEachWrite(session),
    team.traffic.failures(session),
    problemsOfCopies(session.connection, record.hosts),
    team.loops.problems(session),
  ]);
  const onBoard = await boardStatusOf(board, record.queues);
  const { queues, leases, failedBlockers, questions: ofTasks, failures: failedTasks } = onBoard;
  const inMail = [
    ...answers.flatMap(({ report }) => report?.questions ?? []),
    // A queue answers when its task ends, and a relay reports the questions of its own agents.
    ...onHub
      .flatMap(([to, waiting]) => (record.queues.includes(to) ? [] : waiting.questions))
      .filter(({ from }) => session.roster().agent(from)?.type !== 'folder'),
  ].filter(({ id }) => !ofTasks.some((question) => question.id === id));
  const isOwn = ({ from, to }: { from?: string; to?: string }): boolean =>
    !asker || asker === from || asker === to;
  const questions = oldestOf([
    ...ofTasks,
    ...(await unanswered(session, oldestOf(inMail.filter(isOwn)))),
  ]).slice(0, MAX_QUESTIONS);

  const timing = { nowMs: Date.now(), patienceMs };
  const undelivered = new Map(onHub.map(([name, { backlog }]) => [name, backlog]));
  const reports = new Map(answers.map(({ host, report }) => [host.name, report]));
  const reportOn = ({ name, host = '' }: AgentStatus) =>
    reports.get(host)?.agents.find((agent) => agent.name === name);
  const agents = states.map((agent): AgentStatus => {
    const { unread, unsent } = reportOn(agent) ?? {};
    return { ...agent, undelivered: undelivered.get(agent.name), unread, unsent };
  });
  const isOnline = (name: string): boolean => answers.some(({ host }) => host.name === name && host.online);
  const folderAgentsOn = (host: string): string[] =>
    agents.flatMap((one) => (one.host === host && one.layout ? one.name : []));
  const nonReceivers = record.agents.flatMap((one) =>
    one.type === 'token' && !grantsFor(roster, one).some((grant) => may(grant, 'receive')) ? one.name : [],
  );
  const hasCodeRunner = (queue: string): boolean =>
    gateways.some(
      (answer) => answer !== 'silent' && answer.present.some(({ codeQueue }) => codeQueue === queue),
    );
  const found = [
    ...rules.problemsOfStore({ ...store, syncsEachWrite }),
    ...gateways.flatMap((answer) =>
      answer === 'silent' ? rules.SILENT_GATEWAY : rules.lastingProblems(answer.problems, timing),
    ),
    ...copies,
    ...loops,
    ...answers.flatMap(({ host, ...facts }) =>
      rules.problemsOfHost(host, { ...facts, agents: folderAgentsOn(host.name) }, timing),
    ),
    ...agents
      .filter(({ name, host = '', layout }) => (layout ? isOnline(host) : !nonReceivers.includes(name)))
      .flatMap((agent) => rules.problemsOfAgent({ ...agent, isBusy: reportOn(agent)?.isBusy }, timing)),
    ...queues.flatMap((queue) =>
      rules.problemsOfQueue(
        { ...queue, undelivered: undelivered.get(queue.name), hasCodeRunner: hasCodeRunner(queue.name) },
        timing,
      ),
    ),
    ...failedBlockers.map(rules.problemOfFailedBlocker),
    ...questions.flatMap((question) => rules.problemsOfQuestion(question, timing)),
  ];
  const problems = withoutRepeats(found);
  const failures: Failure[] = [
    ...failedMail.filter(isOwn).map(({ at, messageId = '', from = '', to = '', reason = '' }): Failure => {
      return { at, type: 'message', subject: messageId, reason: `From ${from} to ${to}: ${reason}` };
    }),
    ...answers.flatMap(({ report }) => (asker ? [] : (report?.failures ?? []))),
    ...failedTasks,
  ];
  return {
    ...{ team: team.team, at: isoAt(timing.nowMs), healthy: problems.length === 0, problems },
    hosts: answers.map(({ host }) => host),
    agents,
    queues: queues.map(({ name, pending, inProgress, stuck }) => ({ name, pending, inProgress, stuck })),
    leases,
    questions,
    failures: failures
      .filter(({ at }) => timing.nowMs - Date.parse(at) < DAY)
      .sort((a, b) => compareText(b.at, a.at))
      .slice(0, MAX_FAILURES),
    server: { version: session.connection.serverVersion, syncsEachWrite },
  };
}

/**
 * Keeps the first of several reports of one problem. A layout's report of an agent that does not read comes
 * first and says more. A task is one problem, however many questions it has or gateways fail to read it.
 */
function withoutRepeats(problems: Problem[]): Problem[] {
  return problems.filter(
    (one, at) =>
      !['not_reading', 'question_open', 'task_unreadable', 'gateway_silent'].includes(one.code) ||
      problems.findIndex(({ code, subject }) => code === one.code && subject === one.subject) === at,
  );
}

function oldestOf(questions: QuestionStatus[]): QuestionStatus[] {
  return [...new Map(questions.map((question) => [question.id, question])).values()].sort((a, b) =>
    compareText(a.since, b.since),
  );
}

/** No relay sees an answer that went from one gateway's client to another, or an asker that gave up. */
async function unanswered({ requests }: Session, questions: QuestionStatus[]): Promise<QuestionStatus[]> {
  const open: QuestionStatus[] = [];
  for (const question of questions) {
    if ((await requests.replies(question.id)).length === 0 && open.push(question) === MAX_QUESTIONS) break;
  }
  return open;
}
