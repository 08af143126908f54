import { type ChildProcess, type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import type { Readable, Writable } from 'node:stream';
import { attempt } from '../../core/errors.js';
import { standardPipes } from './pipes.js';
import { hasOnlyZombies } from './processes.js';
import { whyStartFailed, whyCannotStart, type Launch } from './start-errors.js';
import { aborted, onAbort, pause, Scope, within } from '../async/abort.js';

const FLUSH_MS = 1000;

interface GroupOptions extends Launch {
  input: string;
  /** Stops the whole group: TERM, then KILL. */
  signal: AbortSignal;
  killAfterMs: number;
  stdout?: Sink;
  stderr?: Sink;
}

interface Sink {
  keep: (chunk: Buffer) => void;
  /** A slow reader of this slows the command down. */
  passTo?: Writable;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
  /** It was still running when the signal was aborted. */
  wasStopped: boolean;
}

interface Started {
  child: ChildProcess;
  streams: Pick<ChildProcessWithoutNullStreams, 'stdin' | 'stdout' | 'stderr'>;
  dismissGuard: () => void;
}

/** Runs a command, with no shell, in a process group of its own, and leaves nothing of that group behind. Throws, saying why, only if it cannot start. */
export async function runInGroup(options: GroupOptions): Promise<Exit> {
  const { input, signal, killAfterMs } = options;
  const reason = whyCannotStart(options);
  if (reason) throw new Error(reason);
  const { child, streams, dismissGuard } = await startGuarded(options);
  const { stdin, stdout, stderr } = streams;
  const group = child.pid as number;
  const exited = once(child, 'exit') as Promise<[Exit['code'], Exit['signal']]>;
  const closed = Promise.allSettled([once(stdout, 'close'), once(stderr, 'close')]);
  const ending = new Scope([signal]);
  drain(stdout, options.stdout, ending.signal);
  drain(stderr, options.stderr, ending.signal);
  // It need not read its input.
  stdin.on('error', () => undefined).end(input);

  await Promise.race([exited, aborted(ending.signal)]);
  const wasStopped = !hasExited(child);
  ending.end();
  // A process that has left the group may hold the pipes open for ever.
  const flushed = (): Promise<unknown> =>
    within(new Scope([], FLUSH_MS), (timeout) => Promise.race([closed, aborted(timeout)]));
  // A filter such as tee may still be passing the last output on.
  if (!wasStopped) await flushed();
  await stopGroup(group, killAfterMs);
  const [code, killedBy] = await exited;
  dismissGuard();
  await flushed();
  for (const pipe of [stdin, stdout, stderr]) pipe.destroy();
  return { code, signal: killedBy, wasStopped };
}

const hasExited = (child: ChildProcess): boolean => child.exitCode !== null || child.signalCode !== null;

function drain(pipe: Readable, sink: Sink | undefined, ending: AbortSignal): void {
  const { keep, passTo } = sink ?? {};
  const resume = (): void => {
    for (const event of ['drain', 'error']) passTo?.off(event, resume);
    pipe.resume();
  };
  onAbort(ending, resume);
  pipe.on('data', (chunk: Buffer) => {
    keep?.(chunk);
    if (!passTo?.writable || passTo.write(chunk) || ending.aborted) return;
    pipe.pause();
    for (const event of ['drain', 'error']) passTo.on(event, resume);
  });
}

/** False if nothing of the group is left. */
function signalGroup(group: number, signal: NodeJS.Signals | 0): boolean {
  return attempt(() => process.kill(-group, signal)) ?? false;
}

/** TERM, and then KILL for what is left. */
export async function stopGroup(group: number, killAfterMs: number): Promise<void> {
  if (!signalGroup(group, 'SIGTERM')) return;
  signalGroup(group, 'SIGCONT');
  const killAt = performance.now() + killAfterMs;
  while (signalGroup(group, 0) && !hasOnlyZombies(group) && performance.now() < killAt) await pause(20);
  signalGroup(group, 'SIGKILL');
}

/**
 * If this process is killed, its end of a pipe closes, and a guard kills the group. The guard starts first,
 * because the command can be well under way in the time that starting a process takes.
 */
async function startGuarded(launch: Launch): Promise<Started> {
  const { command, env, cwd } = launch;
  const [program = '', ...args] = command;
  const pipes = await standardPipes();
  const script = 'read group && { read dismissed || kill -s KILL -- "-$group"; }';
  const { stdin: guard } = spawn('/bin/sh', ['-c', script], {
    detached: true,
    env: {},
    stdio: ['pipe', 'ignore', 'ignore'],
  }).on('error', () => undefined);
  guard.on('error', () => undefined);
  try {
    const child = spawn(program, args, { env, cwd, detached: true, stdio: pipes?.theirs });
    if (child.pid !== undefined) guard.write(`${child.pid}\n`);
    await once(child, 'spawn');
    return {
      child,
      streams: pipes ?? (child as ChildProcessWithoutNullStreams),
      dismissGuard: () => guard.end('\n'),
    };
  } catch (cause) {
    guard.end();
    for (const pipe of [pipes?.stdin, pipes?.stdout, pipes?.stderr]) pipe?.destroy();
    throw new Error(whyStartFailed(cause, launch), { cause });
  } finally {
    pipes?.theirs.forEach(closeSync);
  }
}
