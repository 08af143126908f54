// Who would read what is typed into a pane. A shell would run it.
import { execFile, spawn } from 'node:child_process';
import { closeSync, constants, openSync } from 'node:fs';
import { basename } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import type { PaneView } from '../../platform/tmux.js';

const TIMEOUT_MS = 5000;
const SHELL = /^-?((a|ba|rba|da|z|k|mk|ok|pdk|c|tc|ya|o|fi|elvi|xon|pw)?sh|nu|busybox)[\d.-]*$/;
/** These may have a shell behind them, or take text for commands of their own. */
const NO_AGENT =
  /^(ssh|mosh-client|telnet|su|sudo|doas|login|script|docker|podman|kubectl|tmux|screen|n?vim?(\.\w+)?|nano|emacs|less|more|man|h?top)$/;

export interface Foreground {
  /** Changes when the program is started anew. Empty where `ps` cannot tell. */
  group: string;
  /** The terminal hands over whole lines, and cuts long ones short. */
  readsLines: boolean;
  objection?: string;
}

interface Process {
  group: string;
  isInFront: boolean;
  isShell: boolean;
  args: string[];
}

async function processesOn(tty: string): Promise<Process[]> {
  const columns = ['-o', 'pgid=', '-o', 'tpgid=', '-o', 'args='];
  const { stdout } = await promisify(execFile)('ps', [...columns, '-t', tty.replace('/dev/', '')], {
    timeout: TIMEOUT_MS,
  });
  return stdout
    .trim()
    .split('\n')
    .map((line) => {
      const [group = '', front, program = '', ...args] = line.trim().split(/\s+/);
      const name = basename(program);
      return { group, args, isInFront: group === front, isShell: SHELL.test(name) || NO_AGENT.test(name) };
    });
}

/** Whether a program has asked for each key as it comes, as every agent with an input box does. */
async function isRaw(tty: string): Promise<boolean> {
  const descriptor = openSync(tty, constants.O_RDONLY | constants.O_NOCTTY | constants.O_NONBLOCK);
  try {
    // On stdin, because GNU and BSD name the flag for a device differently.
    const child = spawn('stty', ['-a'], { stdio: [descriptor, 'pipe', 'ignore'], timeout: TIMEOUT_MS });
    child.on('error', () => undefined);
    return child.stdout !== null && (await text(child.stdout)).includes('-icanon');
  } finally {
    closeSync(descriptor);
  }
}

const runsScript = ({ args }: Process): boolean =>
  args.some((arg) => !arg.startsWith('-')) && !/^-[a-z]*[is]/.test(args[0] ?? '');

export async function foregroundOf({ tty, command }: PaneView, trusted: string[]): Promise<Foreground> {
  const [processes, raw] = await Promise.all([
    processesOn(tty).catch(() => undefined),
    isRaw(tty).catch(() => false),
  ]);
  const front = processes?.filter(({ isInFront }) => isInFront) ?? [];
  const facts = { group: front[0]?.group ?? '', readsLines: !raw };
  if (trusted.includes(command)) return facts;
  if (command === '' || NO_AGENT.test(command))
    return { ...facts, objection: `it runs ${command || 'a program with no name'}, which is not an agent` };
  if (SHELL.test(command)) {
    // tmux names a start script, not the agent that the script waits for.
    const wrapsAgent =
      raw && front.some(({ isShell }) => !isShell) && front.every((one) => !one.isShell || runsScript(one));
    return wrapsAgent ? facts : { ...facts, objection: `it has fallen back to a shell (${command})` };
  }
  // What `sleep` or `make` leaves unread goes to the shell that started it.
  return raw || processes?.every(({ isShell }) => !isShell)
    ? facts
    : { ...facts, objection: `it runs ${command}, which may leave the text to a shell` };
}
