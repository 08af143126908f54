import { setTimeout as sleep } from 'node:timers/promises';
import { numbered } from '../../test/support/wait.js';
import { memoryOf, watchCpu, WITHOUT_PROC } from '../support/programs.js';
import { alternate } from '../support/rounds.js';

const AGENTS = 100;
const WINDOW_MS = 20_000;

export async function measure(world, { rounds }) {
  const measure = `${AGENTS} idle agents on a host`;
  if (WITHOUT_PROC) return [{ measure, skipped: WITHOUT_PROC }];
  const names = numbered(AGENTS, 'agent');
  const host = await world.team().host('a', names);
  const { pid } = (await host.startRelay()).process;
  // An agent with unread mail costs more than one without, since its inbox is looked at.
  host.mailbox(names[0]).drop({ to: names, body: 'unread' });
  for (const name of names) await host.mailbox(name).receives(1);
  const { idle } = await alternate(rounds, {
    async idle() {
      const cpu = watchCpu(pid);
      await sleep(WINDOW_MS);
      return { cpu: cpu(), memory: memoryOf(pid).now };
    },
  });
  return [
    { measure, ours: idle.cpu, unit: '% of a core', atMost: 2 },
    { measure: "Their relay's memory", ours: idle.memory, unit: 'MB', atMost: 120 },
  ];
}
