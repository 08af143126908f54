// From starting a killed process again until a file that was dropped after the kill has arrived.
import { until } from '../../test/support/wait.js';
import { alternate } from '../support/rounds.js';

/** Dropped before each kill, and again after it. */
const FILES = 60;

export async function measure(world, { rounds }) {
  const { a, b, alice, bob } = await world.team().connectedPair();
  const { hub } = world;
  let written = 0;
  const write = () => {
    for (let n = 0; n < FILES; n++) alice.drop({ to: 'bob', body: String(written++).padEnd(1024) });
  };
  const untilOver = (count) =>
    until('mail to flow', () => bob.list('inbox/new').length > count, { everyMs: 5 });
  const recovery = (kill, start) => async () => {
    write();
    await kill();
    const before = written;
    write();
    const startedAt = performance.now();
    await start();
    await untilOver(before);
    const ms = performance.now() - startedAt;
    await untilOver(written - 1);
    return { ms };
  };
  const victims = {
    'the sending relay': [() => a.relay.stop('SIGKILL'), () => a.startRelay()],
    'the receiving relay': [() => b.relay.stop('SIGKILL'), () => b.startRelay()],
    'the hub alone': [() => hub.child.stop('SIGKILL'), () => hub.start()],
    'the hub and its server': [() => hub.crash(), () => hub.start()],
  };
  const sides = Object.entries(victims).map(([name, steps]) => [name, recovery(...steps)]);
  return Object.entries(await alternate(rounds, Object.fromEntries(sides))).map(([name, { ms }]) => ({
    measure: `Mail flows again after a kill of ${name}`,
    ours: ms,
    unit: 'ms',
    atMost: 3000,
  }));
}
