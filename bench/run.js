// Postrider beside a bare pipe, in alternating rounds, with every fsync on. docs/performance.md has the method.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, renameSync, rmSync, watch, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { findBinary } from '../dist/hub/server/find-binary.js';
import { createLog } from '../dist/platform/log.js';
import { Mailbox } from '../test/support/mailbox.js';
import { Child } from '../test/support/processes.js';
import { until } from '../test/support/wait.js';
import { freePort, World } from '../test/support/world.js';

const numberFlag = (fallback) => ({ type: 'string', default: String(fallback) });
const flags = parseArgs({
  options: { rounds: numberFlag(5), samples: numberFlag(300), files: numberFlag(2000) },
});
const [rounds, samples, files] = ['rounds', 'samples', 'files'].map((name) => Number(flags.values[name]));

const GAP_MS = 10;
/** Lets receipts and housekeeping finish, so that one side's round is not charged to the other. */
const REST_MS = 3000;
const FILE = JSON.stringify({ to: 'bob', body: 'x'.repeat(1024 - '{"to":"bob","body":""}'.length) });

const quantile = (values, q) =>
  values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(q * values.length))];
let written = 0;

/** Writes files beforehand, so that the clock starts at their rename into the outbox. */
function prepare({ sender, drafts }, count) {
  return Array.from({ length: count }, () => {
    const name = `${String(++written).padStart(8, '0')}.json`;
    writeFileSync(join(drafts, name), FILE);
    return () => renameSync(join(drafts, name), sender.path('outbox', name));
  });
}

async function measureLatency(pipe, count) {
  const watcher = watch(pipe.receiver.path('inbox/new'));
  const times = [];
  for (const drop of prepare(pipe, count)) {
    const arrival = once(watcher, 'change', { signal: AbortSignal.timeout(30_000) });
    const droppedAt = performance.now();
    drop();
    await arrival;
    times.push(performance.now() - droppedAt);
    await sleep(GAP_MS);
  }
  watcher.close();
  await finishRound(pipe, count);
  return { p50: quantile(times, 0.5), p99: quantile(times, 0.99) };
}

async function measureBurst(pipe, count) {
  const drops = prepare(pipe, count);
  const startedAt = performance.now();
  for (const drop of drops) drop();
  await until('the burst', () => pipe.receiver.list('inbox/new').length >= count, {
    everyMs: count / 100,
    timeoutMs: 600_000,
  });
  const rate = count / ((performance.now() - startedAt) / 1000);
  await finishRound(pipe, count);
  return { rate };
}

async function finishRound({ name, receiver }, count) {
  const arrived = receiver.list('inbox/new');
  if (arrived.length !== count) throw new Error(`${name} delivered ${arrived.length} of ${count} files`);
  for (const file of arrived) rmSync(receiver.path('inbox/new', file));
  await sleep(REST_MS);
}

async function startBarePipe(world, binary) {
  const [sender, receiver] = ['sender', 'receiver'].map(
    (name) => new Mailbox(join(world.folder, 'bare'), name),
  );
  for (const folder of ['outbox', 'sent', 'tmp', 'inbox/new']) {
    for (const side of [sender, receiver]) mkdirSync(side.path(folder), { recursive: true });
  }
  const address = `127.0.0.1:${await freePort()}`;
  const config = join(world.folder, 'bare/nats.conf');
  writeFileSync(
    config,
    `listen: "${address}"\njetstream { store_dir: "${world.folder}/bare", sync_interval: always }\n`,
  );
  const server = spawn(binary, ['--config', config], { stdio: ['ignore', 'ignore', 'pipe'] });
  world.closeLater({ close: () => server.kill() && once(server, 'exit') });
  let log = '';
  server.stderr.on('data', (text) => (log += text));
  await until('the bare server', () => log.includes('Server is ready'));
  const script = fileURLToPath(new URL('bare-pipe.js', import.meta.url));
  for (const [role, side] of Object.entries({ receive: receiver, send: sender })) {
    const child = new Child([script, role, address, side.folder], { ipc: true });
    world.children.push(child);
    await child.ready();
  }
  return { name: 'bare pipe', sender, receiver, drafts: sender.path('tmp'), results: [] };
}

function report(bare, ours) {
  const measures = [
    { key: 'p50', label: 'one file, p50 (ms)', target: 'at most 2', isMet: (ratio) => ratio <= 2 },
    { key: 'p99', label: 'one file, p99 (ms)' },
    {
      key: 'rate',
      label: `burst of ${files} (files/s)`,
      target: 'at least 0.5',
      isMet: (ratio) => ratio >= 0.5,
    },
  ];
  const rows = measures.map(({ key, label, target, isMet }) => {
    const [theirs, own] = [bare, ours].map(({ results }) =>
      quantile(
        results.map((result) => result[key]),
        0.5,
      ),
    );
    const verdict = target ? `${target}: ${isMet(own / theirs) ? 'met' : 'MISSED'}` : '';
    const figures = { [bare.name]: theirs, [ours.name]: own, ratio: own / theirs };
    const rounded = Object.entries(figures).map(([name, value]) => [name, Number(value.toPrecision(3))]);
    return [label, { ...Object.fromEntries(rounded), target: verdict }];
  });
  console.table(Object.fromEntries(rows));
}

const binary = await findBinary({ download: true }, createLog());
const world = await World.start();
try {
  const { alice, bob } = await world.team().pair();
  const ours = {
    name: 'Postrider',
    sender: alice,
    receiver: bob,
    drafts: alice.path('outbox/tmp'),
    results: [],
  };
  const bare = await startBarePipe(world, binary);
  const server = execFileSync(binary, ['--version'], { encoding: 'utf8' }).trim();
  console.log(
    `${cpus().length} cores, Node ${process.version}, ${server}; medians of ${rounds} rounds after a warm-up`,
  );
  for (const pipe of [bare, ours]) await measureLatency(pipe, 200);
  for (let round = 1; round <= rounds; round++) {
    for (const pipe of round % 2 ? [bare, ours] : [ours, bare]) {
      const result = { ...(await measureLatency(pipe, samples)), ...(await measureBurst(pipe, files)) };
      pipe.results.push(result);
      const { p50, p99, rate } = result;
      console.error(
        `round ${round}, ${pipe.name}: p50 ${p50.toFixed(2)} ms, p99 ${p99.toFixed(2)} ms, ${rate.toFixed(0)} files/s`,
      );
    }
  }
  report(bare, ours);
} finally {
  await world.close();
}
