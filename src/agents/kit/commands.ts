// What clients are told to run. Clients filter the environment, so the arguments say everything.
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
