// Judges these events. `agent` names one request to spawn.
//   spawning  {agent}           before the first try
//   started   {agent}           by the agent's own process
//   spawned   {agent}           the parent was told that it has started
//   unspawned {agent, why}      the parent was told that it has not
//   ended     {agent, status}   its task is finished, or with no status, gone
import { groupBy, only } from './events.js';

export function checkAgents(events, wipes) {
  const [found, excused] = [0, 1].map(() => ({ doubledAgents: [], lostAgents: [] }));
  const ofAgents = events.filter(({ agent }) => agent !== undefined);
  for (const [agent, story] of groupBy(ofAgents, (event) => event.agent)) {
    const [[spawning], [answer], [ended]] = [['spawning'], ['spawned', 'unspawned'], ['ended']].map((types) =>
      only(story, ...types),
    );
    const starts = only(story, 'started').length;
    const wipesBefore = (event) =>
      wipes.filter(({ line }) => spawning?.line < line && line < (event?.line ?? Infinity)).length;
    // A wipe takes the idempotency key too, so a call that is repeated across it asks anew.
    if (starts > 1) (starts <= 1 + wipesBefore(answer) ? excused : found).doubledAgents.push(agent);
    if (answer?.type === 'unspawned') continue;
    if (!ended) found.lostAgents.push(`${agent}: it still waits`);
    else if (!ended.status)
      (wipesBefore(ended) > 0 ? excused : found).lostAgents.push(`${agent}: it left the board`);
    else if (ended.status === 'completed' && starts === 0) found.lostAgents.push(`${agent}: it never ran`);
  }
  return { found, excused, started: only(ofAgents, 'started').length };
}
