// One line from the leader's mailbox to a worker's, with both files empty and with 10 MiB in both.
import { statSync, writeFileSync } from 'node:fs';
import { CrewRun } from '../test/support/pi-crew.js';
import { numbered, until } from '../test/support/wait.js';
import { World } from '../test/support/world.js';
import { median } from './support/rounds.js';

const [ROUNDS, INBOX] = [200, 'mailbox/tasks/worker/inbox.jsonl'];
const sizeOf = (path) => statSync(path, { throwIfNoEntry: false })?.size;

async function runWith(count, [lead, host]) {
  const run = new CrewRun(lead.root).start(['worker']);
  const worker = run.at(host.root);
  const lines = numbered(count).map((name) => run.lineFor('leader', 'worker', name.padEnd(940)));
  const messages = Object.fromEntries(lines.map(({ id }) => [id, 'queued']));
  run.append(INBOX, lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
  writeFileSync(run.path('mailbox/delivery.json'), JSON.stringify({ messages }, null, 2));
  const { id } = run.send('leader', 'worker', 'last', { taskId: 'worker' });
  await until('the mailbox to be mirrored', () => worker.statusOf(id), { timeoutMs: 300_000, everyMs: 200 });
  return { run, worker, bytes: sizeOf(run.path(INBOX)), times: [] };
}

const world = await World.start();
try {
  const team = world.team();
  const hosts = [await team.host('a'), await team.host('b')];
  for (const [index, host] of hosts.entries()) {
    await host.mount([index === 0 ? 'leader' : 'worker'], { layout: 'pi-crew' });
    await host.startRelay();
  }
  const cases = [await runWith(0, hosts), await runWith(9300, hosts)];
  for (let round = 0; round < ROUNDS; round++) {
    for (const { run, worker, times } of cases) {
      const entries = sizeOf(worker.path('mailbox/delivery.json'));
      const line = `${JSON.stringify(run.lineFor('leader', 'worker', 'x'.repeat(1024)))}\n`;
      const startedAt = performance.now();
      run.append(INBOX, line);
      await until('its entry', () => sizeOf(worker.path('mailbox/delivery.json')) !== entries, {
        everyMs: 1,
      });
      times.push(performance.now() - startedAt);
    }
  }
  for (const { bytes, times } of cases)
    console.log(`${(bytes / 2 ** 20).toFixed(1)} MiB in the mailbox: p50 ${median(times).toFixed(1)} ms`);
} finally {
  await world.close();
}
