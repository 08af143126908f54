// Finds out which program would read what is typed into a pane, since a shell would run it.
import { execFile, spawn } from 'node:child_process';
import { closeSync, constants, openSync } from 'node:fs';
import { basename } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { instanceOf } from '../platform/process/processes.js';
import type { PaneView } from '../platform/process/tmux.js';
import { atShell, notAnAgent, notReadingKeys, type WakeBlocker, BLOCKERS } from './blockers.js';

const TIMEOUT_MS = 5000;
/** Under a minute, as `ps` prints an age. */
const YOUNG = /^00:\d\d$/;
const SHELL = /^-?((a|ba|rba|da|z|k|mk|ok|pdk|c|tc|ya|o|fi|elvi|xon|pw)?sh|nu|busybox)[\d.-]*$/;
/** These may have a shell behind them, or take text for commands of their own. */
const NO_AGENT =
  /^(ssh|mosh-client|telnet|su|sudo|doas|login|script|docker|podman|kubectl|tmux|screen|n?vim?(\.\w+)?|nano|emacs|less|more|man|h?top)$/;

export interface Foreground {
  /** Changes when the program is started anew. Empty where `ps` cannot tell. */
  group: string;
  /** The program's own process, which also changes when a script in the same group starts it anew. */
  instance?: string;
  /** The terminal hands over whole lines, and cuts long ones short. */
  readsLines: boolean;
  /** Typed text shows, or Enter seems to take it, whether or not any program reads it. */
  echoes: boolean;
  /** It began so lately that it may still be starting. Never set for a listed program. */
  isYoung?: boolean;
  /** Why it is no agent. */
  notAgent?: WakeBlocker;
  /** Why it may be one, and cannot be typed to just now. */
  notReady?: WakeBlocker;
}

interface Process {
  pid: string;
  parent: string;
  group: string;
  isForeground: boolean;
  isShell: boolean;
  isYoung: boolean;
  args: string[];
}

async function processesOn(tty: string): Promise<Process[]> {
  const columns = ['pid', 'ppid', 'pgid', 'tpgid', 'etime', 'args'].flatMap((name) => ['-o', `${name}=`]);
  const { stdout } = await promisify(execFile)('ps', [...columns, '-t', tty.replace('/dev/', '')], {
    timeout: TIMEOUT_MS,
  });
  return stdout
    .trim()
    .split('\n')
    .map((line) => {
      const [pid = '', parent = '', group = '', front, age = '', program = '', ...args] = line
        .trim()
        .split(/\s+/);
      const name = basename(program);
      const isShell = SHELL.test(name) || NO_AGENT.test(name);
      return { pid, parent, group, args, isShell, isForeground: group === front, isYoung: YOUNG.test(age) };
    });
}

export async function isInForeground(pid: number, { tty }: PaneView): Promise<boolean> {
  return (await processesOn(tty)).some((one) => one.isForeground && one.pid === String(pid));
}

/** As `stty` names them. Every agent with an input box has `-icanon` and `-echo`. */
async function modesOf(tty: string): Promise<string[]> {
  const descriptor = openSync(tty, constants.O_RDONLY | constants.O_NOCTTY | constants.O_NONBLOCK);
  try {
    // On stdin, because GNU and BSD name the flag for a device differently.
    const child = spawn('stty', ['-a'], { stdio: [descriptor, 'pipe', 'ignore'], timeout: TIMEOUT_MS });
    child.on('error', () => undefined);
    return child.stdout ? ((await text(child.stdout)).match(/\S+/g) ?? []) : [];
  } finally {
    closeSync(descriptor);
  }
}

const runsScript = ({ args }: Process): boolean =>
  args.some((arg) => !arg.startsWith('-')) && !/^-[a-z]*[is]/.test(args[0] ?? '');

/** The first process below any start scripts. Its own children come and go, so they are ignored. */
function programAmong(front: Process[]): Process | undefined {
  const parentOf = ({ parent }: Process): Process | undefined => front.find(({ pid }) => pid === parent);
  const isBelowScripts = (one: Process | undefined): boolean =>
    one === undefined || (one.isShell && isBelowScripts(parentOf(one)));
  return (
    front.find((one) => !one.isShell && isBelowScripts(parentOf(one))) ?? front.find((one) => !parentOf(one))
  );
}

function whyNotAgent(command: string, front: Process[]): WakeBlocker | undefined {
  if (command === '' || NO_AGENT.test(command)) return notAnAgent(command);
  if (!SHELL.test(command)) return undefined;
  // tmux names a start script, not the agent that the script waits for.
  const wrapsAgent =
    front.some(({ isShell }) => !isShell) && front.every((one) => !one.isShell || runsScript(one));
  return wrapsAgent ? undefined : atShell(command);
}

export async function foregroundOf({ tty, command }: PaneView, trusted: string[]): Promise<Foreground> {
  const [processes, modes] = await Promise.all([
    processesOn(tty).catch(() => []),
    modesOf(tty).catch((): string[] => []),
  ]);
  const front = processes.filter(({ isForeground }) => isForeground);
  const program = programAmong(front);
  const readsLines = !modes.includes('-icanon');
  const echoes = readsLines || !modes.includes('-echo');
  const facts = { group: front[0]?.group ?? '', readsLines, echoes };
  if (trusted.includes(command)) {
    // A listed shell is itself the program, and not what it runs for a moment.
    const leader = front.find(({ pid, group }) => pid === group) ?? program;
    return { ...facts, instance: leader && instanceOf(Number(leader.pid)) };
  }
  const whyEchoed = modes.length > 0 ? notReadingKeys(command) : BLOCKERS.unknownMode;
  return {
    ...facts,
    instance: program && instanceOf(Number(program.pid)),
    isYoung: program?.isYoung,
    notAgent: whyNotAgent(command, front),
    notReady: echoes ? whyEchoed : undefined,
  };
}
