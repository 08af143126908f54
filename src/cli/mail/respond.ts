import type { Command } from 'commander';
import type { Postrider } from '../../client/postrider.js';
import { hasCode, PostriderError } from '../../core/errors.js';
import { MESSAGE_ID } from '../../core/mail/message-id.js';
import { quoted } from '../../core/text/text.js';
import { withClient } from '../access.js';
import { notEmpty, textOrStdin } from '../input.js';
import { example, globalsOf, printResult, remark } from '../output.js';

const OUTCOME_WAIT_MS = 10_000;

/** For a task that waits in a tool's own files, where the host that has them accepts or refuses the answer. */
async function respondInTool(client: Postrider, target: string, answer: { body: string; agent?: string }) {
  const { LAYOUTS } = await import('../../layouts/registry.js');
  const [route] = LAYOUTS.flatMap((layout) => layout.answers?.route(target) ?? []);
  const { body, agent } = answer;
  for (const to of route?.to ?? []) {
    const message = { to, body, kind: 'response', data: route?.data } as const;
    const sent = await client.send(message, { agent }).catch((error: unknown) => {
      if (!hasCode(error, 'not_found')) throw error;
    });
    if (!sent) continue;
    const [copy] = (await client.status(sent.id, { waitFor: 'delivered', waitMs: OUTCOME_WAIT_MS }))
      .deliveries;
    if (copy?.state === 'failed')
      throw new PostriderError('wrong_state', copy.reason ?? 'The answer was refused');
    if (copy?.state === 'stored')
      remark(`The host of ${to} is away. It takes or returns the answer when it is back.`);
    return { id: sent.id, to };
  }
  throw new PostriderError('not_found', `${quoted(target)} is no question's id, and no task's`);
}

export function register(program: Command): void {
  program
    .command('respond')
    .description(
      'Answer a question, and return its task to in progress. Exit code 4 means that nothing waits.',
    )
    .argument('<id>', "the question's id, or the waiting task's; for pi-crew, TASK or RUN:TASK")
    .argument('[text]', 'the answer (default: stdin)')
    .option('--data <json>', 'any JSON value, to go with the answer', notEmpty)
    .addHelpText('after', example('postrider respond 7 "Use Postgres"'))
    .action((id: string, text: string | undefined, flags: { data?: string }, command: Command) =>
      withClient(command, async (client) => {
        const target = /^\d+$/.test(id) ? Number(id) : id;
        const isOurs = typeof target === 'number' || MESSAGE_ID.test(id);
        if (!isOurs && flags.data !== undefined)
          throw new PostriderError('invalid', "--data goes with a question's id or a board task's");
        const [body, agent] = [await textOrStdin(text), globalsOf(command).from];
        const sent = isOurs
          ? await client.respond(target, { body, dataJson: flags.data }, { agent })
          : await respondInTool(client, id, { body, agent });
        await printResult(command, sent, sent.id);
      }),
    );
}
