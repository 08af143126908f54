import type { Command } from 'commander';
import { hubAdmin, hubTeamFor, using } from '../access.js';
import { example, printResult } from '../output.js';

export function register(program: Command): void {
  program
    .command('token')
    .description(
      "Register an agent that has no folder, and print a gateway token for it. Run this in the hub's home.",
    )
    .argument('<name>', "the agent's name")
    .option('--takeover', 'move the name here from the host that holds it, with its waiting mail')
    .addHelpText('after', example('export POSTRIDER_TOKEN=$(postrider token ci --team demo)'))
    .action((agent: string, { takeover = false }: { takeover?: boolean }, command: Command) =>
      using(hubAdmin(), async (admin) => {
        const token = await admin.createToken({ team: hubTeamFor(command), agent, takeover });
        await printResult(command, { token }, token);
      }),
    );
}
