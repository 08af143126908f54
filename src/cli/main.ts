#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { environment, release } from '../config/environment.js';
import { EXIT, exitCodeOf } from './exit-codes.js';
import { notEmpty } from './input.js';
import { complain, example } from './output.js';

/** Agents call the command line all day, so only the command that runs is loaded. */
const COMMANDS: Record<string, () => Promise<{ register: (program: Command) => void }>> = {
  demo: () => import('./commands/demo.js'),
  hub: () => import('./commands/hub.js'),
  gateway: () => import('./commands/gateway.js'),
  invite: () => import('./commands/invite.js'),
  join: () => import('./commands/join.js'),
  token: () => import('./commands/token.js'),
  revoke: () => import('./commands/revoke.js'),
  mount: () => import('./commands/mount.js'),
  unmount: () => import('./commands/unmount.js'),
  relay: () => import('./commands/relay.js'),
  send: () => import('./commands/send.js'),
  recv: () => import('./commands/recv.js'),
  ask: () => import('./commands/ask.js'),
  respond: () => import('./commands/respond.js'),
  shutdown: () => import('./commands/shutdown.js'),
  queue: () => import('./commands/queue.js'),
  task: () => import('./commands/task.js'),
  work: () => import('./commands/work.js'),
  status: () => import('./commands/status.js'),
  trace: () => import('./commands/trace.js'),
  watch: () => import('./commands/watch.js'),
  doctor: () => import('./commands/doctor.js'),
  team: () => import('./commands/team.js'),
};

/** Every level takes these, and only in its own part of the line, so no text or value is mistaken for one. */
function addCommonOptions(command: Command): void {
  command
    .option('--team <name>', 'the team; may be left out when the home or token has only one', notEmpty)
    .option(
      '--from <agent>',
      "who to act as (default: the token's agent, else the home's only one, else <host>-cli)",
      notEmpty,
    )
    .option('--json', 'print results as JSON, and streams as JSON Lines');
  command.commands.forEach(addCommonOptions);
}

const program = new Command('postrider')
  .description('Lets a team of agents that coordinates through files span machines.')
  .version(release())
  .addHelpText('after', example('postrider demo', 'postrider mount --help'))
  .enablePositionalOptions()
  .showHelpAfterError('Run it with --help to see how it is used.')
  .exitOverride();

// No stack is shown otherwise, and the NATS client captures one for each request.
if (environment('POSTRIDER_LOG') !== 'debug') Error.stackTraceLimit = 0;

process.on('uncaughtException', (error) => {
  complain(error);
  process.exit(EXIT.failed);
});

try {
  const args = process.argv.slice(2);
  const name =
    args.find((arg, at) => !arg.startsWith('-') && !/^--(team|from)$/.test(args[at - 1] ?? '')) ?? '';
  const needed = Object.entries(COMMANDS).filter(
    ([other]) => other === name || !Object.hasOwn(COMMANDS, name),
  );
  for (const [, load] of needed) (await load()).register(program);
  addCommonOptions(program);
  await program.parseAsync();
} catch (error) {
  // Commander has printed its own.
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  else {
    complain(error);
    process.exitCode = exitCodeOf(error);
  }
  if (process.exitCode !== 0 && process.exitCode !== EXIT.unreachable)
    await (await import('./access.js')).abandonCreatedTeam();
}
