// Places each host as a box in one of two columns, or in the only one, with a row for each agent. Traffic runs beside them.
import type { Overview } from '../../../core/monitoring/overview.js';

export const BOX_WIDTH = 200;
export const ROW = 28;
const GAP = 12;
const MAX_ROWS = 10;

export interface Row {
  /** More than one for those that did not fit. */
  names: string[];
  state: string;
  isAssumed?: boolean;
  waiting: number;
  hasProblem: boolean;
  y: number;
}

export interface Box {
  title: string;
  isOffline: boolean;
  x: number;
  y: number;
  height: number;
  rows: Row[];
}

type Unplaced = Omit<Row, 'y'>;

function groupsIn({ status, flow }: Overview): { title: string; isOffline: boolean; rows: Unplaced[] }[] {
  const isActive = (name: string): boolean => flow.pairs.some(({ from, to }) => from === name || to === name);
  const hasProblem = (name: string): boolean => status.problems.some(({ subject }) => subject === name);
  const rowsOn = (host: string | undefined): Unplaced[] =>
    status.agents
      .filter((agent) => agent.host === host && (!host || agent.layout || isActive(agent.name)))
      .map(({ name, host: home, layout, state, stateSeen, undelivered, unread }) => ({
        names: [name],
        state: home && !layout ? 'command line' : state,
        isAssumed: stateSeen === false,
        waiting: (undelivered?.count ?? 0) + (unread?.count ?? 0),
        hasProblem: hasProblem(name),
      }));
  const queues = status.queues.map(({ name, pending }) => ({
    names: [name],
    state: 'queue',
    waiting: pending,
    hasProblem: hasProblem(name),
  }));
  return [
    ...status.hosts.map(({ name, online }) => ({
      title: name,
      isOffline: !online && hasProblem(name),
      rows: rowsOn(name),
    })),
    { title: 'gateway', isOffline: false, rows: [...rowsOn(undefined), ...queues] },
  ].filter(({ rows }) => rows.length > 0);
}

function fitted(rows: Unplaced[]): Unplaced[] {
  if (rows.length <= MAX_ROWS) return rows;
  const shown = rows.toSorted((a, b) => Number(b.hasProblem) - Number(a.hasProblem));
  const rest = shown.splice(MAX_ROWS - 1);
  const waiting = rest.reduce((sum, row) => sum + row.waiting, 0);
  const names = rest.flatMap((row) => row.names);
  return [...shown, { names, state: '', waiting, hasProblem: rest.some((row) => row.hasProblem) }];
}

export function layOut(overview: Overview, width: number): { boxes: Box[]; height: number } {
  const [left, right] = [
    { x: 1, bottom: 1 },
    { x: width - BOX_WIDTH - 1, bottom: 1 },
  ];
  const boxes = groupsIn(overview).map((group): Box => {
    const column = left.bottom <= right.bottom || right.x < BOX_WIDTH ? left : right;
    const { x, bottom: y } = column;
    const rows = fitted(group.rows).map((row, at) => ({ ...row, y: y + ROW * (at + 1.5) }));
    const height = ROW * (rows.length + 1) + 6;
    column.bottom += height + GAP;
    return { ...group, rows, x, y, height };
  });
  return { boxes, height: Math.max(left.bottom, right.bottom) };
}
