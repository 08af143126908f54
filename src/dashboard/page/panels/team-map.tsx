import type { JSX } from 'preact';
import type { Overview } from '../../../core/monitoring/overview.js';
import { counted, shortened } from '../../../core/text/text.js';
import { type Box, BOX_WIDTH, layOut, ROW, type Row } from './map-layout.js';
import { drawingWidth, Panel, Quiet } from './panel.js';

const MAX_LINKS = 200;
const LIVE_MS = 5000;

interface Choosing {
  chosen: string | undefined;
  choose: (name: string) => void;
}

function AgentRow({ row, x, chosen, choose }: { row: Row; x: number } & Choosing): JSX.Element {
  const { names, state, isAssumed, waiting, hasProblem, y } = row;
  const [name = ''] = names;
  const label = names.length > 1 ? `${names.length} more` : name;
  const note = waiting > 0 ? `${waiting} waiting` : `${state}${isAssumed ? '?' : ''}`;
  const inWords = isAssumed ? `${state} (assumed)` : state;
  const asButton = names.length === 1 && {
    role: 'button' as const,
    tabindex: 0,
    'aria-pressed': chosen === name,
    onClick: () => choose(name),
    onKeyDown(event: KeyboardEvent) {
      if (event.key !== 'Enter' && event.key !== ' ') return;
      event.preventDefault();
      choose(name);
    },
  };
  return (
    <g
      class={`agent ${hasProblem ? 'bad' : isAssumed ? 'unknown' : state}`}
      aria-label={`${label}, ${inWords}, ${waiting} waiting`}
      {...asButton}
    >
      <title>{`${names.join(', ')} ${inWords}`}</title>
      <rect x={x + 4} y={y - ROW / 2} width={BOX_WIDTH - 8} height={ROW} rx="5" />
      <circle cx={x + 17} cy={y} r="4.5" />
      <text x={x + 29} y={y}>
        {shortened(label, 23 - note.length)}
      </text>
      <text class="note" x={x + BOX_WIDTH - 11} y={y}>
        {note}
      </text>
    </g>
  );
}

function Links({
  overview: { flow, mail, status },
  boxes,
  chosen,
}: {
  overview: Overview;
  boxes: Box[];
  chosen?: string;
}): JSX.Element {
  const ends = new Map(
    boxes.flatMap(({ x, rows }) => {
      const side = x < BOX_WIDTH ? { x: x + BOX_WIDTH + 1, out: 1 } : { x: x - 1, out: -1 };
      return rows.flatMap(({ names, y }) => names.map((name) => [name, { ...side, y }] as const));
    }),
  );
  const recent = mail.filter(({ at }) => Date.parse(status.at) - Date.parse(at) < LIVE_MS);
  const links = flow.pairs.slice(0, MAX_LINKS).flatMap(({ from, to, count }) => {
    const [start, end] = [ends.get(from), ends.get(to)];
    if (!start || !end || (start.x === end.x && start.y === end.y)) return [];
    // Each direction has its own line.
    const [y1, y2] = [start.y - 4, end.y + 4];
    const reach = start.out === end.out ? Math.min(70, 26 + Math.abs(y1 - y2) / 6) : 60;
    const path = `M${start.x} ${y1}C${start.x + start.out * reach} ${y1} ${end.x + end.out * reach} ${y2} ${end.x + end.out * 6} ${y2}`;
    const isLive = recent.some((event) => event.from === from && event.to === to);
    const isFaint = chosen !== undefined && chosen !== from && chosen !== to;
    return (
      <path
        key={`${from} ${to}`}
        d={path}
        class={`link ${isLive ? 'live' : ''} ${isFaint ? 'faint' : ''}`}
        stroke-width={Math.min(4, 1.2 + Math.log10(count))}
        marker-end="url(#arrow)"
      >
        <title>{`${from} to ${to}: ${counted(count, 'message')}`}</title>
      </path>
    );
  });
  return <>{links}</>;
}

export function TeamMap({ overview, ...choosing }: { overview: Overview } & Choosing): JSX.Element {
  const width = drawingWidth();
  const { boxes, height } = layOut(overview, width);
  return (
    <Panel id="map" title="Hosts and agents">
      <svg
        viewBox={`0 0 ${width} ${height}`}
        role="group"
        aria-label="Hosts, their agents, and the mail between them"
      >
        <marker
          id="arrow"
          markerUnits="userSpaceOnUse"
          markerWidth="9"
          markerHeight="9"
          refX="2"
          refY="4.5"
          orient="auto"
        >
          <path d="M0 0L8 4.5L0 9z" />
        </marker>
        <Links overview={overview} boxes={boxes} chosen={choosing.chosen} />
        {boxes.map(({ title, isOffline, x, y, height: boxHeight, rows }) => (
          <g key={title} class={`host ${isOffline ? 'bad' : ''}`}>
            <rect x={x} y={y} width={BOX_WIDTH} height={boxHeight} rx="8" />
            <text class="name" x={x + 11} y={y + 16}>
              {shortened(title, 15)}
              {isOffline && ' (offline)'}
            </text>
            {rows.map((row) => (
              <AgentRow key={row.names[0]} row={row} x={x} {...choosing} />
            ))}
          </g>
        ))}
      </svg>
      <Quiet>
        Lines are the mail of the last ten minutes. A state with a question mark is assumed, not seen. Choose
        an agent to see only its conversations.
      </Quiet>
    </Panel>
  );
}
