import type { Board } from '../board/board.js';
import { SECOND } from '../core/text/duration.js';
import type { Overview } from '../core/monitoring/overview.js';
import { DEFAULT_PATIENCE_MS } from '../core/monitoring/problems.js';
import type { TeamStatus } from '../core/monitoring/team-status.js';
import { isFinished } from '../core/vocabulary.js';
import type { ServedTeam } from '../gateway/served-team.js';
import { readTasks } from '../gateway/monitor/board-status.js';
import { teamStatusOf } from '../gateway/monitor/team-status.js';
import { eventsIn } from '../gateway/monitor/traffic-log.js';

const FRESH_MS = SECOND;
const MAX_RECORDS = 400;
const MAX_EVENTS = 600;
const MAX_CARDS = 100;

/** Everybody who asks within a second shares one answer, so that no number of pages or scrapers can overload a team. */
function cached<T>(ask: (team: ServedTeam) => Promise<T>): (team: ServedTeam) => Promise<T> {
  const latest = new WeakMap<ServedTeam, { answer: Promise<T>; staleAt: number }>();
  return (team) => {
    const known = latest.get(team);
    if (known && performance.now() < known.staleAt) return known.answer;
    const entry = { answer: ask(team), staleAt: Infinity };
    latest.set(team, entry);
    return entry.answer.finally(() => (entry.staleAt = performance.now() + FRESH_MS));
  };
}

/** Each team's status and overview, for the page and the metrics of one gateway. */
export class OverviewCache {
  readonly statusOf = cached((team) =>
    teamStatusOf(team, { patienceMs: DEFAULT_PATIENCE_MS, signal: team.stopped }),
  );
  readonly overviewOf = cached(async (team) => readOverview(team, await this.statusOf(team)));
}

async function readOverview(team: ServedTeam, status: TeamStatus): Promise<Overview> {
  const { traffic, stopped } = team;
  const records = traffic.between(traffic.next - MAX_RECORDS, traffic.next);
  const mail = (await eventsIn(await team.link.sessionSoon(stopped), records)).slice(-MAX_EVENTS);
  const { board } = await team.boards.view(stopped);
  return { status, mail, flow: traffic.meter.flow(Date.now()), ...(await cardsOn(board)) };
}

async function cardsOn(board: Board): Promise<Pick<Overview, 'cards' | 'tasksLeftOut'>> {
  const { index } = board;
  const all = [...index.after(0)];
  const open = [
    ...all.filter(({ holder }) => holder),
    ...all.filter(({ status }) => status === 'pending'),
  ].slice(0, MAX_CARDS);
  const withBlockers = open.flatMap((task) => [task, ...task.blockedBy.flatMap((id) => index.get(id) ?? [])]);
  const finished = all
    .filter(({ status }) => isFinished(status))
    .slice(-10)
    .reverse();
  const tasks = await readTasks(board, [...new Set([...withBlockers, ...finished])].slice(0, MAX_CARDS));
  const cards = tasks.map(({ id, queue, subject, status, owner, blockedBy }) => {
    return { id, queue, subject, status, owner, blockedBy, isStuck: index.dependencies.stuck().has(id) };
  });
  return { cards: cards.sort((a, b) => a.id - b.id), tasksLeftOut: all.length - cards.length };
}
