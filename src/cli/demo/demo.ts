import { mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { Postrider } from '../../client/postrider.js';
import { findBinary } from '../../hub/server/find-binary.js';
import { createLog } from '../../platform/log.js';
import { aborted, allFinished, pause, Scope, within } from '../../platform/waiting.js';
import { using } from '../access.js';
import { print } from '../output.js';
import { MAIN, Processes } from './processes.js';

const TEAM = ['--team', 'demo'];
const PATIENCE_MS = 30_000;

interface Stage {
  folder: string;
  processes: Processes;
  signal: AbortSignal;
}

/** Everything that it prints is read back from the running system. */
export async function runDemo({ stayUp, signal }: { stayUp: boolean; signal: AbortSignal }): Promise<void> {
  // Here and not in the hub, so that a first download is announced.
  await findBinary({ download: true }, createLog(), signal);
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'postrider-demo-')));
  const stage = { folder, processes: new Processes(signal), signal };
  try {
    const { grpc, token } = await setUp(stage);
    await showMail(stage);
    await using(new Postrider({ token, address: grpc }), (runner) => showTask(stage, runner));
    if (!stayUp) {
      await print('\nEvery step worked.');
      return;
    }
    await print(`\nEvery step worked, and it is all still running. Try this in another terminal:

  echo '{"to":"alice","body":"hello"}' > ${folder}/b/mail/bob/outbox/hello.json
  cat ${folder}/a/mail/alice/inbox/new/*
  POSTRIDER_HOME=${folder}/a/home node ${MAIN} task list

Ctrl-C stops it and removes ${folder}.`);
    await aborted(signal);
  } catch (error) {
    throw signal.aborted ? new Error('The demo was interrupted') : error;
  } finally {
    await stage.processes.stopAll();
    rmSync(folder, { recursive: true, force: true });
  }
}

async function setUp({ folder, processes }: Stage): Promise<{ grpc: string | undefined; token: string }> {
  await print(`Postrider demo, in ${folder}\n\n1. A hub, and two hosts with their own homes and relays`);
  const hubHome = join(folder, 'hub');
  const hub = await processes.start(
    hubHome,
    'hub',
    '--nats-port',
    '0',
    '--grpc-port',
    '0',
    '--http-port',
    '0',
  );
  await print(`   hub      pid ${hub.pid}, NATS JetStream on ${hub.ready.nats}, gRPC on ${hub.ready.grpc}`);
  const hosts = Object.entries({ a: 'alice', b: 'bob' }).map(async ([host, agent]) => {
    const home = join(folder, host, 'home');
    await processes.run(home, 'join', await processes.run(hubHome, 'invite', host, ...TEAM));
    await processes.run(home, 'mount', join(folder, host, 'mail'), '--agent', agent);
    const { pid } = await processes.start(home, 'relay');
    return `   host ${host}   relay pid ${pid}, agent ${agent} in ${host}/mail/${agent}/`;
  });
  await print((await allFinished(hosts)).join('\n'));
  return { grpc: hub.ready.grpc, token: await processes.run(hubHome, 'token', 'runner', ...TEAM) };
}

async function showMail(stage: Stage): Promise<void> {
  const { folder } = stage;
  await print('\n2. A file dropped on host a arrives on host b');
  const body = 'The parser is ready for review.';
  const dropped = join(folder, 'a/mail/alice/outbox/hello.json');
  const droppedAt = performance.now();
  writeFileSync(dropped, JSON.stringify({ to: 'bob', body }));
  const arrived = await firstFileIn(stage, 'b/mail/bob/inbox/new');
  const tookMs = Math.round(performance.now() - droppedAt);
  const text = readFileSync(arrived, 'utf8').trim();
  if ((JSON.parse(text) as { body: string }).body !== body)
    throw new Error(`The wrong message arrived: ${text}`);
  await print(`   dropped  ${relative(folder, dropped)}`);
  await print(`   arrived  ${relative(folder, arrived)}, after ${tookMs} ms\n            ${text}`);
  await print(`   filed    ${relative(folder, await firstFileIn(stage, 'a/mail/alice/sent'))}`);
}

async function showTask(stage: Stage, runner: Postrider): Promise<void> {
  const { folder, processes, signal } = stage;
  const homeOfA = join(folder, 'a', 'home');
  await print('\n3. A gRPC client with only a token claims a task');
  const [claimed, id] = await Promise.all([
    runner.tasks.claim({ waitMs: PATIENCE_MS, signal }),
    processes.run(homeOfA, 'task', 'add', 'Count the words', '--description', 'files cross hosts now'),
  ]);
  if (claimed?.id !== Number(id)) throw new Error(`The runner did not get task ${id}`);
  await print(`   added    task ${id}, "${claimed.subject}", by ${claimed.createdBy} on host a`);
  await print(`   claimed  by ${claimed.owner}, which was waiting for one; fencing number ${claimed.fence}`);
  await runner.tasks.complete(claimed, { result: `${claimed.description.split(' ').length} words`, signal });
  const shown = await processes.run(homeOfA, 'task', 'show', id, '--json');
  const { status, result } = JSON.parse(shown) as { status: string; result?: string };
  if (status !== 'completed') throw new Error(`Host a sees task ${id} as ${status}`);
  await print(`   host a   sees it ${status}, with the result "${result}"`);
  await runner.send({ to: claimed.createdBy, body: `Task ${id} is done: ${result}` }, { signal });
  const news = await firstFileIn(stage, 'a/mail/alice/inbox/new');
  const { from, body } = JSON.parse(readFileSync(news, 'utf8')) as { from: string; body: string };
  await print(`   alice    has a file from ${from} in her inbox: "${body}"`);
}

function firstFileIn({ folder, signal }: Stage, path: string): Promise<string> {
  return within(new Scope([signal], PATIENCE_MS), async (waiting) => {
    while (!waiting.aborted) {
      const [name] = readdirSync(join(folder, path));
      if (name) return join(folder, path, name);
      await pause(1);
    }
    throw new Error(`Nothing came to ${path} within ${PATIENCE_MS / 1000} s`);
  });
}
