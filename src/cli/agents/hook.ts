// A client waits for its hooks and shows their errors, so this loads little, ends soon and never fails.
import { realpathSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import type { Command } from 'commander';
import { type HookAddress, type HookEvent, sendHookEvent } from '../../agents/kit/hook-channel.js';
import { commandOf, parentOf } from '../../platform/process/processes.js';

const TIME_LIMIT_MS = 2500;

/** Further ancestors are never tried: one of them may be another session, which has started this one. */
function clientProcess(): number {
  const isShell = /^\S*sh -\w*c /.test(commandOf(process.ppid));
  return (isShell ? parentOf(process.ppid) : undefined) ?? process.ppid;
}

async function passOn(flags: Omit<HookAddress, 'session'>): Promise<void> {
  const event = (await json(process.stdin)) as HookEvent;
  const root: unknown = Array.isArray(event.workspace_roots) ? event.workspace_roots[0] : undefined;
  const session = typeof root === 'string' ? realpathSync.native(root) : clientProcess();
  const answer = await sendHookEvent({ ...flags, session }, event);
  process.stdout.write(answer);
}

export function register(program: Command): void {
  program
    .command('hook', { hidden: true })
    .description(
      "Pass a client's event from stdin to its session's MCP server. `setup` tells clients to run it.",
    )
    .option('--client <name>', 'the client that runs it')
    .option('--home <dir>', 'the Postrider home')
    // A client may take exit code 2 as an order to block its user's prompt.
    .allowUnknownOption()
    .allowExcessArguments()
    .action(async (flags: Omit<HookAddress, 'session'>) => {
      setTimeout(() => process.exit(0), TIME_LIMIT_MS).unref();
      await passOn(flags).catch(() => undefined);
    });
}
