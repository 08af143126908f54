import type { Command } from 'commander';
import { withClient } from '../access.js';
import { addExamples, example, printResult, table } from '../output.js';

export function register(program: Command): void {
  const queue = program
    .command('queue')
    .description('Add, list and remove the queues from which tasks are claimed.')
    .addHelpText('after', example('postrider queue add builds'));

  queue
    .command('add')
    .description('Add a queue, unless it is there.')
    .argument('<name>')
    .action((name: string, _flags: object, command: Command) =>
      withClient(command, async (client) => {
        await client.queues.add(name);
        await printResult(command, { name }, `The queue ${name} is there.`);
      }),
    );

  queue
    .command('list')
    .description('List the queues, with their unfinished tasks.')
    .action((_flags: object, command: Command) =>
      withClient(command, async (client) => {
        const queues = await client.queues.list();
        const rows = queues.map(({ name, pending, inProgress }) => [
          name,
          String(pending),
          String(inProgress),
        ]);
        await printResult(command, queues, table([['QUEUE', 'PENDING', 'IN PROGRESS'], ...rows]));
      }),
    );

  queue
    .command('remove')
    .description('Remove a queue that has no unfinished tasks.')
    .argument('<name>')
    .action((name: string, _flags: object, command: Command) =>
      withClient(command, async (client) => {
        await client.queues.remove(name);
        await printResult(command, { name }, `Removed the queue ${name}.`);
      }),
    );
  addExamples(queue, { add: 'builds', list: '', remove: 'builds' });
}
