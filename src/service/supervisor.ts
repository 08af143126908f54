// The one process that a service manager runs. It keeps a home's hub and relay running, and writes their log.
import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { Mutex } from 'async-mutex';
import { ownCommand } from '../config/environment.js';
import { attempt, PostriderError } from '../core/errors.js';
import { backoffMs, MINUTE, SECOND } from '../core/text/duration.js';
import { isJson } from '../core/text/json-text.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { onAbort, pause } from '../platform/async/abort.js';
import { holdLock } from '../platform/fs/process-lock.js';
import type { Part, PartState, Plan, ServiceHome, ServiceState } from './service-home.js';
import { appendToLog } from './service-log.js';

/** One that has run this long was not failing to start. */
const STEADY_MS = MINUTE;
export const STOP_WITHIN_MS = 20 * SECOND;

interface Supervision {
  home: ServiceHome;
  plan: Plan;
  signal: AbortSignal;
  report: (part: Part, state: PartState) => void;
}

export async function supervise(home: ServiceHome, signal: AbortSignal): Promise<void> {
  const plan = home.plan.read();
  if (!plan) throw new PostriderError('wrong_state', `Nothing is set up in ${home.home}: run "postrider up"`);
  const unlock = await holdLock(home.lockOf('supervise'), `${home.home} is supervised already`);
  const state: ServiceState = { version: FORMAT_VERSION, id: plan.id, pid: process.pid, parts: {} };
  const saving = new Mutex();
  // Only `up` reads it, so a full disk must not end anything here.
  const save = () => saving.runExclusive(() => home.state.write(state)).catch(() => undefined);
  const report: Supervision['report'] = (part, next) => {
    state.parts[part] = next;
    void save();
  };
  await save();
  const parts: Part[] = plan.hub ? ['hub', 'relay'] : ['relay'];
  await Promise.all(parts.map((part) => keepRunning(part, { home, plan, signal, report })));
  await saving.waitForUnlock();
  await unlock();
}

async function keepRunning(part: Part, supervision: Supervision): Promise<void> {
  const { home, signal, report } = supervision;
  for (let failures = 0; !signal.aborted;) {
    const startedAt = performance.now();
    const ending = await runOnce(part, supervision);
    if (signal.aborted as boolean) break;
    report(part, ending);
    failures = performance.now() - startedAt > STEADY_MS ? 1 : failures + 1;
    appendToLog(home.logPath, part, `The ${part} has ended, and will be started again`);
    await pause(backoffMs(failures, 250, 10 * SECOND), signal);
  }
  appendToLog(home.logPath, part, `The ${part} has stopped`, 'info');
}

function runOnce(part: Part, { home, plan, signal, report }: Supervision): Promise<PartState> {
  const hub = part === 'hub' ? (attempt(() => home.plan.read()) ?? plan).hub : undefined;
  const [node = '', ...words] = [
    ...ownCommand(),
    part,
    '--json',
    ...(hub?.flags ?? []),
    ...(hub?.once ?? []),
  ];
  // Through the IPC channel it ends with us, however we die.
  const child = spawn(node, words, {
    env: { ...process.env, ...plan.environment, POSTRIDER_HOME: home.home },
    stdio: ['pipe', 'pipe', 'pipe', 'ipc'],
  });
  child.stdin?.on('error', () => undefined).end(hub?.input);
  let lastWords: string[] = [];
  // The hub's line has the dashboard's key, so it stays out of the log.
  createInterface({ input: child.stdout as Readable }).once('line', (line) => {
    report(part, { state: 'ready', pid: child.pid ?? 0, line: JSON.parse(line) as Record<string, unknown> });
    appendToLog(home.logPath, part, `The ${part} is ready`, 'info');
  });
  createInterface({ input: child.stderr as Readable }).on('line', (line) => {
    appendToLog(home.logPath, part, line);
    if (!isJson(line)) lastWords = [...lastWords.slice(-9), line];
  });
  let timer: NodeJS.Timeout | undefined;
  const detach = onAbort(signal, () => {
    child.kill('SIGTERM');
    timer = setTimeout(() => child.kill('SIGKILL'), STOP_WITHIN_MS);
  });
  return new Promise((resolve) => {
    child.on('error', (error) => lastWords.push(error.message));
    child.once('close', (code, killedBy) => {
      detach();
      clearTimeout(timer);
      const text = lastWords.join('\n') || `It ended with ${killedBy ?? `exit code ${code ?? ''}`}`;
      resolve({ state: 'failed', exitCode: code !== null && code > 0 ? code : 1, text });
    });
  });
}
