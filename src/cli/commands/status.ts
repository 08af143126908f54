import type { Command } from 'commander';
import { decodePass } from '../../identity/passes.js';
import { clientWith, tokenFor, using } from '../access.js';
import { example, printResult, table } from '../output.js';

export function register(program: Command): void {
  program
    .command('status')
    .description("Show the team's agents, with their host and state, and its queues.")
    .addHelpText('after', example('postrider status --team demo'))
    .action(async (_flags: object, command: Command) => {
      const token = await tokenFor(command);
      const { team } = decodePass('token', token);
      const [agents, queues] = await using(clientWith(token), (client) =>
        Promise.all([client.agents(), client.queues.list()]),
      );
      const agentRows = agents.map(({ name, host, state }) => [name, host ?? '(token)', state]);
      const queueRows = queues.map(({ name, pending, inProgress }) => [name, `${pending}`, `${inProgress}`]);
      const text = [
        `Team ${team}`,
        table([['AGENT', 'HOST', 'STATE'], ...agentRows]),
        table([['QUEUE', 'PENDING', 'IN PROGRESS'], ...queueRows]),
      ];
      await printResult(command, { team, agents, queues }, text.join('\n\n'));
    });
}
