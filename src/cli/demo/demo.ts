import { mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import type { Command } from 'commander';
import type { Task } from '../../client/tasks/task-types.js';
import { PostriderError } from '../../core/errors.js';
import type { Agent } from '../../core/vocabulary.js';
import { findBinary } from '../../hub/server/find-binary.js';
import { createLog } from '../../config/log.js';
import { aborted, pause, Scope, within } from '../../platform/async/abort.js';
import { allFinished } from '../../platform/async/promises.js';
import { isInstalled } from '../../platform/process/start-errors.js';
import { example, print } from '../output.js';
import { untilStopped } from '../signals.js';
import { showCode } from './code-step.js';
import { MAIN, Processes } from './processes.js';

const TEAM = ['--team', 'demo'];
const TIMEOUT_MS = 30_000;
const COUNT_WORDS = `console.log(JSON.parse(fs.readFileSync(0)).description.split(' ').length, 'words')`;

interface Demo {
  folder: string;
  processes: Processes;
  signal: AbortSignal;
}

export function register(program: Command): void {
  program
    .command('demo')
    .description(
      'Run a hub, two hosts and two runners in a temporary folder, and show mail, a task and code crossing.',
    )
    .addHelpText('after', example('postrider demo'))
    .action(() => runDemo({ stayUp: process.stdout.isTTY && process.stdin.isTTY, signal: untilStopped() }));
}

/** Everything that it prints is read back from the running system. */
async function runDemo({ stayUp, signal }: { stayUp: boolean; signal: AbortSignal }): Promise<void> {
  // Here and not in the hub, so that a first download is announced.
  await findBinary({ download: true }, createLog(), signal);
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'postrider-demo-')));
  const demo = { folder, processes: new Processes(folder, signal), signal };
  try {
    const { token, dashboard } = await setUp(demo);
    await showMail(demo);
    await showRunners(demo, token);
    await print('\n5. A task takes the code along, and a commit comes back');
    await (isInstalled('git')
      ? showCode(folder, demo.processes, token)
      : print('   skipped, since git is not installed'));
    if (!stayUp) {
      await print('\nEvery step worked.');
      return;
    }
    await print(`\nEvery step worked, and it is all still running. Try this in another terminal:

  echo '{"to":"alice","body":"hello"}' > ${folder}/b/mail/bob/outbox/hello.json
  cat ${folder}/a/mail/alice/inbox/new/*
  POSTRIDER_HOME=${folder}/a/home node ${MAIN} status

The dashboard is at ${dashboard ?? ''}
Ctrl-C stops it and removes ${folder}.`);
    await aborted(signal);
  } catch (error) {
    throw signal.aborted ? new PostriderError('cancelled', 'The demo was interrupted') : error;
  } finally {
    await demo.processes.stopAll();
    rmSync(folder, { recursive: true, force: true });
  }
}

async function setUp({ folder, processes }: Demo): Promise<{ token: string; dashboard?: string }> {
  await print(`Postrider demo, in ${folder}\n\n1. A hub, and two hosts with their own homes and relays`);
  const hubHome = join(folder, 'hub');
  const freePorts = ['--nats-port', '0', '--grpc-port', '0', '--http-port', '0'];
  const hub = await processes.start(hubHome, 'hub', ...freePorts);
  await print(`   hub      pid ${hub.pid}, NATS JetStream on ${hub.ready.nats}, gRPC on ${hub.ready.grpc}`);
  const hosts = Object.entries({ a: 'alice', b: 'bob' }).map(async ([host, agent]) => {
    const home = join(folder, host, 'home');
    await processes.run(home, 'join', await processes.run(hubHome, 'invite', host, ...TEAM));
    await processes.run(home, 'mount', join(folder, host, 'mail'), '--agent', agent);
    const { pid } = await processes.start(home, 'relay');
    return `   host ${host}   relay pid ${pid}, agent ${agent} in ${host}/mail/${agent}/`;
  });
  await print((await allFinished(hosts)).join('\n'));
  return { token: await processes.run(hubHome, 'token', 'ci', ...TEAM), dashboard: hub.ready.dashboard };
}

async function showMail(demo: Demo): Promise<void> {
  const { folder } = demo;
  await print('\n2. A file dropped on host a arrives on host b');
  const body = 'The parser is ready for review.';
  const dropped = join(folder, 'a/mail/alice/outbox/hello.json');
  const droppedAt = performance.now();
  writeFileSync(dropped, JSON.stringify({ to: 'bob', body }));
  const arrived = await firstFileIn(demo, 'b/mail/bob/inbox/new');
  const tookMs = Math.round(performance.now() - droppedAt);
  const text = readFileSync(arrived, 'utf8').trim();
  if ((JSON.parse(text) as { body: string }).body !== body)
    throw new Error(`The wrong message arrived: ${text}`);
  await print(`   dropped  ${relative(folder, dropped)}`);
  await print(`   arrived  ${relative(folder, arrived)}, after ${tookMs} ms\n            ${text}`);
  await print(`   filed    ${relative(folder, await firstFileIn(demo, 'a/mail/alice/sent'))}`);
}

async function showRunners(demo: Demo, token: string): Promise<void> {
  const { folder, processes } = demo;
  const homeOfA = join(folder, 'a', 'home');
  await print('\n3. Two CI runners share one token, and mail to a queue is their work');
  const runners = ['one', 'two'].map((name) =>
    processes.work(join(folder, 'ci'), token, '--instance', name, '--', process.execPath, '-e', COUNT_WORDS),
  );
  const isOnline = async (): Promise<boolean> => {
    const [team] = JSON.parse(await processes.run(homeOfA, 'team', 'list', '--json')) as {
      agents: Agent[];
    }[];
    return team?.agents.find(({ name }) => name === 'ci')?.instances.length === runners.length;
  };
  await Promise.race([eventually(demo, 'the runners', isOnline), ...runners]);
  await print('   started  postrider work -- <a command that counts words>, as ci/one and ci/two');
  const job = JSON.stringify({ to: 'tasks', body: 'files cross hosts now' });
  writeFileSync(join(folder, 'a/mail/alice/outbox/job.json'), job);
  await print(`   dropped  a/mail/alice/outbox/job.json: ${job}`);
  const reply = await firstFileIn(demo, 'a/mail/alice/inbox/new');
  const { body, data } = JSON.parse(readFileSync(reply, 'utf8')) as { body: string; data: { task: Task } };
  if (data.task.status !== 'completed') throw new Error(`The task is ${data.task.status}: ${body}`);
  await print(`   claimed  by ${data.task.owner ?? ''}, as task ${data.task.id}`);
  await print(`   alice    has the result in her inbox: "${body.trim()}"`);

  await print('\n4. One request shuts both runners down');
  const answers = await processes.run(homeOfA, 'shutdown', 'ci', '--wait', '30s');
  await print(answers.replace(/^/gm, '   '));
  await allFinished(runners);
  await print('   Both have exited with code 0.');
}

function eventually<T>({ signal }: Demo, what: string, find: () => T | Promise<T>): Promise<NonNullable<T>> {
  return within(new Scope([signal], TIMEOUT_MS), async (waiting) => {
    while (!waiting.aborted) {
      const found = await find();
      if (found) return found;
      await pause(1);
    }
    throw new Error(`Waited ${TIMEOUT_MS / 1000} s for ${what}`);
  });
}

async function firstFileIn(demo: Demo, path: string): Promise<string> {
  const folder = join(demo.folder, path);
  return join(folder, await eventually(demo, `a file in ${path}`, () => readdirSync(folder)[0]));
}
