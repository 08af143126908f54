#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { environment, release } from '../config/environment.js';
import { EXIT, exitCodeOf } from './exit-codes.js';
import { notEmpty } from './input.js';
import { printError, example } from './output.js';

/** Agents call the command line all day, so only the command that runs is loaded. */
const COMMANDS: Record<string, () => Promise<{ register: (program: Command) => void }>> = {
  demo: () => import('./demo/demo.js'),
  up: () => import('./service/up.js'),
  down: () => import('./service/down.js'),
  logs: () => import('./service/logs.js'),
  supervise: () => import('./service/supervise.js'),
  hub: () => import('./hub/hub.js'),
  gateway: () => import('./hub/gateway.js'),
  invite: () => import('./team/invite.js'),
  join: () => import('./host/join.js'),
  leave: () => import('./host/leave.js'),
  token: () => import('./team/token.js'),
  revoke: () => import('./team/revoke.js'),
  mount: () => import('./host/mount.js'),
  unmount: () => import('./host/unmount.js'),
  relay: () => import('./host/relay.js'),
  setup: () => import('./agents/setup.js'),
  mcp: () => import('./agents/mcp.js'),
  hook: () => import('./agents/hook.js'),
  teammate: () => import('./agents/teammate.js'),
  'pi-crew': () => import('./agents/pi-crew.js'),
  profile: () => import('./spawns/profile.js'),
  spawn: () => import('./spawns/spawn.js'),
  ps: () => import('./spawns/ps.js'),
  stop: () => import('./spawns/stop.js'),
  send: () => import('./mail/send.js'),
  recv: () => import('./mail/recv.js'),
  ask: () => import('./mail/ask.js'),
  respond: () => import('./mail/respond.js'),
  shutdown: () => import('./team/shutdown.js'),
  queue: () => import('./tasks/queue.js'),
  task: () => import('./tasks/task.js'),
  work: () => import('./tasks/work.js'),
  status: () => import('./monitor/status.js'),
  trace: () => import('./monitor/trace.js'),
  watch: () => import('./monitor/watch.js'),
  resume: () => import('./monitor/resume.js'),
  doctor: () => import('./doctor/doctor.js'),
  team: () => import('./team/team.js'),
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
  printError(error);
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
    printError(error);
    process.exitCode = exitCodeOf(error);
  }
  if (process.exitCode !== 0 && process.exitCode !== EXIT.unreachable)
    await (await import('./access.js')).abandonCreatedTeam();
}
