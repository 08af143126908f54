// Why a command cannot start. The system blames the program itself for most mistakes in a script's first line.
import { accessSync, closeSync, constants, existsSync, openSync, readSync, statSync } from 'node:fs';
import { basename, delimiter, resolve } from 'node:path';
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { hasCode, messageOf } from '../../core/errors.js';
import { quoted } from '../../core/text/text.js';

export interface Launch {
  command: string[];
  env?: NodeJS.ProcessEnv;
  cwd?: string;
}

/** A line for the shell that does nothing but run one file. */
const ONE_FILE = /^([\w.+-]*\/[\w./+-]+)(?: [\w ./=:,+-]*)?$/;

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The file that would be run, or else one of that name that cannot be. */
function fileOf(program: string, { env = process.env, cwd = '.' }: Launch): string | undefined {
  const folders = program.includes('/') ? ['.'] : (env.PATH ?? '/usr/bin:/bin').split(delimiter);
  const paths = folders.map((folder) => resolve(cwd, folder, program));
  return paths.find(isExecutable) ?? paths.find((path) => existsSync(path));
}

/** Empty if it cannot be read, which a compiled program need not be. */
function startOf(path: string): Buffer {
  let file: number | undefined;
  try {
    const bytes = Buffer.alloc(256);
    file = openSync(path, 'r');
    return bytes.subarray(0, readSync(file, bytes));
  } catch {
    return Buffer.alloc(0);
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

function mistakeInScript(path: string, launch: Launch): string | undefined {
  const start = startOf(path);
  if (getBOMEncoding(start)?.startsWith('utf-16')) return 'is in UTF-16: save it as UTF-8';
  const [, mark, line, carriageReturn] = /^(\uFEFF?)#!([^\r\n]+)(\r?)\n/.exec(start.toString()) ?? [];
  const [first, ...rest] = line?.trim().split(/[ \t]+/) ?? [];
  if (!first) return undefined;
  const isLookedUp = basename(first) === 'env' && /^\w[\w.+-]*$/.test(rest.join(' '));
  const interpreter = isLookedUp ? rest.join('') : first;
  // With the mark it is run by sh, whatever it names.
  if (mark && basename(interpreter) !== 'sh')
    return 'starts with a byte order mark, which hides its #! line: save it as UTF-8 without one';
  // Some interpreters, such as Perl, accept one after their options.
  if (carriageReturn && (isLookedUp || rest.length === 0 || interpreter.endsWith('sh')))
    return 'has Windows line endings (CRLF): save it with LF endings';
  if (mark) return undefined;
  if (!existsSync(resolve(launch.cwd ?? '.', first)))
    return `names the interpreter ${quoted(first)}, which is not there`;
  if (isLookedUp && !fileOf(interpreter, launch))
    return `names the interpreter ${quoted(interpreter)}, which is not on the PATH`;
  return undefined;
}

export const isInstalled = (program: string, launch: Omit<Launch, 'command'> = {}): boolean =>
  fileOf(program, { command: [program], ...launch }) !== undefined;

/** What is certain to go wrong, found before the start. With some of these, it would start and then always fail. */
export function whyCannotStart(launch: Launch): string | undefined {
  const [program = '', flag, line = ''] = launch.command;
  const name = (program === 'sh' && flag === '-c' ? ONE_FILE.exec(line)?.[1] : undefined) ?? program;
  const path = fileOf(name, launch);
  if (!path) return undefined;
  if (statSync(path).isDirectory()) return `${path} is a folder`;
  if (!isExecutable(path)) return `${path} is not executable: allow that with chmod +x`;
  const reason = mistakeInScript(path, launch);
  return reason && `${path} ${reason}`;
}

export function whyStartFailed(error: unknown, launch: Launch): string {
  const { command, cwd = '.' } = launch;
  const [program = ''] = command;
  if (!hasCode(error, 'ENOENT')) return messageOf(error);
  if (!existsSync(cwd)) return `the folder that it runs in, ${cwd}, is not there`;
  const path = fileOf(program, launch);
  if (path)
    return `${path} needs a loader or an interpreter that is not there: it may be built for another system`;
  const hint = existsSync(resolve(cwd, program)) ? `. For the file in this folder, write ./${program}` : '';
  return `there is no such program (it is run without a shell)${hint}`;
}
