import type { Command } from 'commander';
import { HostHome } from '../../config/host-home.js';
import { attempt } from '../../core/errors.js';
import { print, remark } from '../output.js';
import { untilStopped } from '../signals.js';

export function register(program: Command): void {
  program
    .command('teammate', { hidden: true })
    .description(
      "Run a Claude Code teammate on its profile's host, or print the program that runs it here. `setup` has the client run it.",
    )
    .argument('[args...]', "the client's own")
    .requiredOption('--home <dir>', 'the Postrider home')
    .action(async (args: string[], flags: { home: string }) => {
      const stopped = untilStopped();
      // The pane may close at any time.
      process.stderr.on('error', () => undefined);
      const { localProgram, remoteTeammateFor, runElsewhere } =
        await import('../../agents/claude/teammates/wrapper.js');
      const home = new HostHome(flags.home);
      const teammate = attempt(() => remoteTeammateFor(home, args));
      await (teammate ? runElsewhere(teammate, stopped, remark) : print(localProgram(home, args)));
    });
}
