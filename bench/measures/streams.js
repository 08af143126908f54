// 5,000 open streams of mail, and as many runners, on one gateway.
import { reachOpenStreams } from '../../test/support/open-streams.js';
import { storeOf } from '../../test/support/outside-nats.js';
import { memoryOf, WITHOUT_PROC } from '../support/programs.js';
import { alternate } from '../support/rounds.js';

const COUNT = 5000;

export async function measure(world, { rounds }) {
  const side = (kind) => async () => {
    const team = world.team();
    const [sender, client] = [await team.client('lead'), await team.client('ci', { timeoutMs: 60_000 })];
    const parts = { sender, client, store: await storeOf(world, team) };
    const { messages, ...times } = await reachOpenStreams(parts, { to: 'ci', kind, count: COUNT });
    return { ...times, reached: messages.filter((message) => message?.body === 'to all').length };
  };
  const results = await alternate(rounds, { streams: side('streams'), runners: side('runners') });
  const peak = (measure, pid) => ({
    measure,
    unit: 'MB',
    skipped: WITHOUT_PROC,
    ours: WITHOUT_PROC ?? memoryOf(pid).peak,
  });
  return [
    ...Object.entries(results).flatMap(([kind, { reached, openMs, reachMs }]) => [
      { measure: `Of ${COUNT} ${kind}, a message reaches`, ours: reached, unit: kind, atLeast: COUNT },
      { measure: 'Opening them all', ours: openMs / 1000, unit: 's' },
      { measure: 'Until the last has it', ours: reachMs / 1000, unit: 's' },
    ]),
    peak("The hub's peak with them", world.hub.child.process.pid),
    peak("nats-server's peak with them", world.hub.serverPid()),
  ];
}
