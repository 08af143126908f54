import { type JSX, render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { counted } from '../../core/text/text.js';
import { Board } from './panels/board.js';
import { Conversations } from './panels/conversations.js';
import { Quiet } from './panels/panel.js';
import { Plots } from './panels/plots.js';
import { Stuck } from './panels/stuck.js';
import { TeamMap } from './panels/team-map.js';
import { useView, type View } from './use-view.js';

function healthOf({ overview, error }: View): { tone: string; text: string } {
  if (error !== undefined || !overview) return { tone: 'unknown', text: 'Unknown' };
  const { length } = overview.status.problems;
  return length > 0 ? { tone: 'bad', text: counted(length, 'problem') } : { tone: 'good', text: 'Healthy' };
}

function Page(): JSX.Element {
  const [team, setTeam] = useState(new URLSearchParams(location.search).get('team') ?? '');
  const [chosen, setChosen] = useState<string>();
  const view = useView(team);
  const { teams = [], overview, error } = view ?? {};
  const health = view ? healthOf(view) : { tone: 'unknown', text: 'Loading' };
  useEffect(() => void (document.title = `${health.text} · Postrider`), [health.text]);

  function showTeam(name: string): void {
    history.replaceState(null, '', `?${String(new URLSearchParams({ team: name }))}`);
    setChosen(undefined);
    setTeam(name);
  }
  return (
    <>
      <header>
        <img src="icon.svg" alt="" width="28" height="28" />
        <h1>Postrider</h1>
        {overview && (
          <select
            aria-label="Team"
            value={teams.includes(team) ? team : overview.status.team}
            onChange={({ currentTarget }) => showTeam(currentTarget.value)}
          >
            {teams.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        )}
        <span role="status" class={`health ${health.tone}`}>
          {health.text}
        </span>
      </header>
      {error !== undefined && (
        <p role="alert" class="error">
          {error}
        </p>
      )}
      {view && !overview && error === undefined && (
        <Quiet>There is no team yet. Make one: postrider mount ./mail --team demo --agent alice</Quiet>
      )}
      {overview && (
        <main class={error === undefined ? '' : 'stale'}>
          <Stuck status={overview.status} />
          <div class="column">
            <TeamMap
              overview={overview}
              chosen={chosen}
              choose={(name) => setChosen(name === chosen ? undefined : name)}
            />
            <Plots flow={overview.flow} />
          </div>
          <Conversations overview={overview} chosen={chosen} showAll={() => setChosen(undefined)} />
          <Board overview={overview} />
        </main>
      )}
    </>
  );
}

render(<Page />, document.body);
