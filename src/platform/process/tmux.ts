// Text travels on stdin, so tmux never reads it as a key or a flag.
import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { hasCode, PostriderError } from '../../core/errors.js';
import { printable, quoted } from '../../core/text/text.js';

const TIMEOUT_MS = 5000;

export interface PaneTarget {
  /** The tmux server's socket. Default: the user's own server. */
  socket?: string;
  /** A session's name, `session:window.pane`, or a pane's id. */
  target: string;
}

export interface PaneView {
  /** Such as `%3`. */
  id: string;
  tty: string;
  /** The name of the program in the foreground. */
  command: string;
  /** Dead, or with its input turned off. */
  ignoresInput: boolean;
  /** Copy mode, or another of tmux's own. */
  isInMode: boolean;
  cursor: { x: number; y: number; isShown: boolean };
  /** With the escape sequences for colours and attributes. */
  lines: string[];
}

const PANE_FORMAT =
  '#{pane_id} #{pane_dead}#{pane_input_off} #{pane_in_mode} #{cursor_x} #{cursor_y} #{cursor_flag} #{pane_tty} #{pane_current_command}';

/** Runs tmux against one server, and returns what it printed. It takes an argument's final `;` for a command's end. */
export function tmux(
  socket: string | undefined,
  args: string[],
  input = '',
  env?: NodeJS.ProcessEnv,
): Promise<string> {
  const all = ['-u', ...(socket === undefined ? [] : ['-S', socket]), ...args];
  const options = { env, timeout: TIMEOUT_MS, killSignal: 'SIGKILL', maxBuffer: 16 * 2 ** 20 } as const;
  return new Promise((resolve, reject) => {
    const child = execFile('tmux', all, options, (error, stdout, stderr) => {
      if (!error) resolve(stdout);
      else if (hasCode(error, 'ENOENT')) reject(new PostriderError('not_found', 'tmux is not installed'));
      else reject(new PostriderError('wrong_state', `tmux: ${printable(stderr.trim()) || 'no answer'}`));
    });
    child.stdin?.on('error', () => undefined).end(input);
  });
}

/**
 * Left to itself, tmux takes `oper` for `oper8`, and an empty name for whichever session it likes. Some versions
 * turn a dot in a new session's name into `_`, so such a name has a second spelling.
 */
export function exactTargets(target: string): [string, string?] {
  if (/^%\d+$/.test(target)) return [target];
  const [, session, window = ''] = /^=?([^:;]+)(?::=?([^;]*))?$/.exec(target) ?? [];
  if (session === undefined || session === '=')
    throw new PostriderError('invalid', `${quoted(target)} is not a tmux session, window or pane`);
  const within = (name: string): string =>
    `=${name}:${/^[a-z_]|^\d+[^\d.]/i.test(window) ? '=' : ''}${window}`;
  return session.includes('.') ? [within(session), within(session.replaceAll('.', '_'))] : [within(session)];
}

function capture(socket: string | undefined, target: string): Promise<string> {
  const at = ['-p', '-t', target];
  // Only capture-pane fails for a missing target: display-message would describe some other pane.
  return tmux(socket, ['capture-pane', '-e', ...at, ';', 'display-message', ...at, PANE_FORMAT]);
}

export async function viewPane(socket: string | undefined, target: string): Promise<PaneView> {
  const [asWritten, respelt] = exactTargets(target);
  const printed = await capture(socket, asWritten).catch((error: unknown) => {
    if (respelt === undefined) throw error;
    return capture(socket, respelt);
  });
  const lines = printed.slice(0, -1).split('\n');
  const [id = '', blocked, modes, x, y, shown, tty = '', ...command] = (lines.pop() ?? '').split(' ');
  return {
    ...{ id, tty, lines, command: command.join(' ') },
    ignoresInput: blocked !== '00',
    isInMode: modes !== '0',
    cursor: { x: Number(x), y: Number(y), isShown: shown === '1' },
  };
}

async function write(socket: string | undefined, paneId: string, bytes: string, flags: string[]) {
  const buffer = ['-b', `postrider-${randomUUID()}`];
  const paste = ['paste-buffer', '-d', '-r', ...flags, ...buffer, '-t', paneId];
  try {
    await tmux(socket, ['load-buffer', ...buffer, '-', ';', ...paste], bytes);
  } catch (error) {
    await tmux(socket, ['delete-buffer', ...buffer]).catch(() => undefined);
    throw error;
  }
}

/** With its control characters spelt out, a text can neither end the paste nor press a key. */
export const asPasted = (text: string): string => printable(text.replaceAll('\r\n', '\n')).trimEnd();

export function pasteText(socket: string | undefined, paneId: string, text: string): Promise<void> {
  return write(socket, paneId, asPasted(text), ['-p']);
}

/** Not by send-keys, which copy mode would swallow and synchronize-panes would copy to other panes. */
export function pressEnter(socket: string | undefined, paneId: string): Promise<void> {
  return write(socket, paneId, '\r', []);
}
