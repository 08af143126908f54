import type { JSX } from 'preact';
import type { Card, Overview } from '../../../core/monitoring/overview.js';
import { counted, printable } from '../../../core/text/text.js';
import { Panel, Quiet } from './panel.js';

const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [220, 58, 44, 10];

/** Each task stands to the right of all its blockers. */
function positionsOf(cards: Card[]): Map<number, { x: number; y: number }> {
  const byId = new Map(cards.map((card) => [card.id, card]));
  const depths = new Map<number, number>();
  function depthOf(id: number): number {
    const card = byId.get(id);
    if (!card) return -1;
    if (!depths.has(id)) {
      // Set first, so that the recursion ends even in a cycle.
      depths.set(id, 0);
      depths.set(id, 1 + Math.max(-1, ...card.blockedBy.map(depthOf)));
    }
    return depths.get(id) ?? 0;
  }
  const filled: number[] = [];
  return new Map(
    cards.map(({ id }) => {
      const depth = depthOf(id);
      const row = filled[depth] ?? 0;
      filled[depth] = row + 1;
      return [id, { x: depth * (WIDTH + GAP_X), y: row * (HEIGHT + GAP_Y) }];
    }),
  );
}

function TaskCard({ card, position }: { card: Card; position?: { x: number; y: number } }): JSX.Element {
  const { id, subject, status, owner, queue, blockedBy, isStuck } = card;
  const state = isStuck ? 'stuck' : status;
  const details = [owner ?? queue, blockedBy.length > 0 && `after ${blockedBy.join(', ')}`]
    .filter(Boolean)
    .join(', ');
  const size = { width: `${WIDTH}px`, height: `${HEIGHT}px` };
  return (
    <li
      class={`card ${state}`}
      title={printable(subject)}
      style={position && { ...size, position: 'absolute', left: `${position.x}px`, top: `${position.y}px` }}
    >
      <p>
        <strong>{id}</strong> {printable(subject)}
      </p>
      <p class="quiet">
        <span class={`tag ${state}`}>{state.replace('_', ' ')}</span> {details}
      </p>
    </li>
  );
}

function Graph({ cards }: { cards: Card[] }): JSX.Element {
  const positions = positionsOf(cards);
  const width = Math.max(...[...positions.values()].map(({ x }) => x)) + WIDTH;
  const height = Math.max(...[...positions.values()].map(({ y }) => y)) + HEIGHT;
  const edges = cards.flatMap(({ id, blockedBy }) =>
    blockedBy.flatMap((blocker) => {
      const [from, to] = [positions.get(blocker), positions.get(id)];
      if (!from || !to) return [];
      const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 7, to.y + HEIGHT / 2];
      return (
        <path
          key={`${blocker} ${id}`}
          class="link"
          d={`M${x1} ${y1}C${x1 + 22} ${y1} ${x2 - 18} ${y2} ${x2} ${y2}`}
          marker-end="url(#arrow)"
        />
      );
    }),
  );
  return (
    <div class="scroller graph" tabindex={0} role="group" aria-label="Tasks that wait for others">
      <svg width={width} height={height} aria-hidden="true">
        {edges}
      </svg>
      <ul>
        {cards.map((card) => (
          <TaskCard key={card.id} card={card} position={positions.get(card.id)} />
        ))}
      </ul>
    </div>
  );
}

export function Board({ overview: { cards, tasksLeftOut } }: { overview: Overview }): JSX.Element {
  const blockers = new Set(cards.flatMap(({ blockedBy }) => blockedBy));
  const linked = cards.filter(({ id, blockedBy }) => blockedBy.length > 0 || blockers.has(id));
  return (
    <Panel id="board" title="The board">
      {cards.length === 0 && <Quiet>There are no tasks.</Quiet>}
      {linked.length > 0 && <Graph cards={linked} />}
      <ul class="cards">
        {cards
          .filter((card) => !linked.includes(card))
          .map((card) => (
            <TaskCard key={card.id} card={card} />
          ))}
      </ul>
      {tasksLeftOut > 0 && <Quiet>{counted(tasksLeftOut, 'more task')}: see "postrider task list".</Quiet>}
    </Panel>
  );
}
