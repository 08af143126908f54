import type { Command } from 'commander';
import { hubAdmin, hubTeamFor, using } from '../access.js';
import { example, printResult } from '../output.js';

export function register(program: Command): void {
  program
    .command('invite')
    .description(
      "Print an invitation for a host. It works once, within 24 hours. Run this in the hub's home.",
    )
    .argument('<host>', 'the name that the host will have')
    .addHelpText('after', example('postrider invite laptop --team demo'))
    .action((host: string, _flags: object, command: Command) =>
      using(hubAdmin(), async (admin) => {
        const invitation = await admin.invite(hubTeamFor(command), host);
        await printResult(command, { invitation }, invitation);
      }),
    );
}
