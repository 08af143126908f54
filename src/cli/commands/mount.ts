import { type Command, InvalidArgumentError } from 'commander';
import { PostriderError } from '../../core/errors.js';
import { isName, whyNotAName } from '../../core/names.js';
import { HostHome, tokenOf } from '../../identity/host-home.js';
import { layoutNamed } from '../../layouts/registry.js';
import { homeFolder } from '../../platform/environment.js';
import { isLocked } from '../../platform/process-lock.js';
import { mountFolder, rootOf } from '../../relay/mounting.js';
import { adminClient, clientWith, membershipFor, using } from '../access.js';
import { notEmpty, repeated } from '../input.js';
import { example, globalsOf, printResult, remark } from '../output.js';

interface Flags {
  layout?: string;
  agent?: string[];
  takeover?: boolean;
  serve?: Serving[];
  unserve?: string[];
}

interface Serving {
  agent: string;
  queue: string;
}

function serving(text: string, earlier: Serving[] = []): Serving[] {
  const [agent = '', queue = '', ...rest] = text.split('=');
  if (!isName(agent) || !isName(queue) || rest.length > 0)
    throw new InvalidArgumentError('Write AGENT=QUEUE.');
  if (earlier.some((other) => other.agent === agent))
    throw new InvalidArgumentError('An agent serves one queue.');
  return [...earlier, { agent, queue }];
}

async function assertQueues(token: string, serve: Serving[]): Promise<void> {
  if (serve.length === 0) return;
  const known = (await using(clientWith(token), ({ queues }) => queues.list())).map(({ name }) => name);
  const unknown = serve.find(({ queue }) => !known.includes(queue));
  if (unknown)
    throw new PostriderError(
      'not_found',
      `There is no queue "${unknown.queue}". Queues: ${known.join(', ')}. See "postrider queue add"`,
    );
}

export function register(program: Command): void {
  program
    .command('mount')
    .description("Share a folder's agents with the team. Repeating it adds to the mount.")
    .argument('<dir>', 'the folder; it is created if it is missing', notEmpty)
    .option('--layout <name>', "the folder's protocol (default: plain)")
    .option(
      '--agent <name>',
      'an agent that lives here; repeatable (default: those found that nobody holds)',
      repeated,
    )
    .option('--takeover', 'move the names here from whoever holds them, with their waiting mail')
    .option(
      '--serve <agent=queue>',
      "hand that queue's tasks to the agent, one at a time; repeatable",
      serving,
    )
    .option('--unserve <agent>', 'stop that; repeatable', repeated)
    .addHelpText('after', example('postrider mount ./mail --team demo --agent alice'))
    .action(
      async (
        folder: string,
        { agent: agents = [], takeover = false, serve = [], unserve = [], ...flags }: Flags,
        command: Command,
      ) => {
        const home = new HostHome(homeFolder());
        const existing = home.mounts().find(({ root }) => root === rootOf(folder));
        const layout = layoutNamed(flags.layout ?? existing?.layout ?? 'plain');
        const wrongName = agents.find((name) => !isName(name));
        if (wrongName !== undefined) throw new PostriderError('invalid', whyNotAName(wrongName));
        const membership = await membershipFor(globalsOf(command).team ?? existing?.team, home);
        await assertQueues(tokenOf(membership), serve);
        const serves = [...unserve.map((agent) => ({ agent })), ...serve];
        const { mount, skipped } = await using(adminClient(tokenOf(membership)), (admin) =>
          mountFolder({ home, membership, admin }, { folder, layout, agents, takeover, serves }),
        );
        for (const name of skipped) {
          remark(
            `Left out: ${isName(name) ? `"${name}", whose name is taken (see --takeover)` : whyNotAName(name)}.`,
          );
        }
        const { root, team } = mount;
        const relayRunning = await isLocked(home.relayLockFolder);
        const described = mount.agents.map((name) => {
          const queue = mount.serves.find(({ agent }) => agent === name)?.queue;
          return queue ? `${name} (serves ${queue})` : name;
        });
        const listed = described.join(', ') || 'none yet; add one with --agent';
        const text = `Mounted ${root} for team ${team} (${layout.name} layout). Agents: ${listed}`;
        await printResult(
          command,
          { dir: root, team, layout: layout.name, agents: mount.agents, serves: mount.serves, relayRunning },
          text,
        );
        if (!relayRunning) remark('No relay is running on this home. Start one with: postrider relay');
      },
    );
}
