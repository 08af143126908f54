// What clients are told to run. Clients filter the environment, so the arguments say everything.
import { attempt, PostriderError } from '../../core/errors.js';
import { shellWord } from '../../core/text/text.js';
import type { Project } from '../port.js';

/** Our MCP server's name in every client's settings. */
export const SERVER_NAME = 'postrider';

export function serverCommand({ postrider, client, home }: Project): { command: string; args: string[] } {
  const [command = '', ...args] = postrider;
  return { command, args: [...args, 'mcp', '--client', client, '--home', home] };
}

/** A line for a shell. It passes the event on its stdin to the session's `HookListener`. */
export function hookCommand({ postrider, client, home }: Project): string {
  return [...postrider, 'hook', '--client', client, '--home', home].map(shellWord).join(' ');
}

/** Also true for one that an installation in another place wrote. */
export function isHookCommand(command: unknown): boolean {
  return typeof command === 'string' && / hook --client \w+ --home /.test(command);
}

/** The home in the arguments of each `serverCommand` that this JSON, TOML or JavaScript holds. */
export function homesNamedIn(text = ''): string[] {
  const matches = text.matchAll(/"--client",\s*"\w+",\s*"--home",\s*("(?:[^"\\]|\\.)*")/g);
  return [...matches].flatMap(([, home = '']) => attempt(() => JSON.parse(home) as string) ?? []);
}

export const isOurServer = (entry: unknown): boolean => homesNamedIn(JSON.stringify(entry)).length > 0;

/** An entry of the user's own is never replaced, since `--undo` could not bring it back. */
export function assertNoOtherServer(entry: unknown, path: string): void {
  if (entry === undefined || isOurServer(entry)) return;
  throw new PostriderError(
    'already_exists',
    `${path} has an MCP server named ${SERVER_NAME} that "postrider setup" did not write. Remove or rename it first`,
  );
}
