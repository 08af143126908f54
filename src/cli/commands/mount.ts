import type { Command } from 'commander';
import { PostriderError } from '../../core/errors.js';
import { isName, whyNotAName } from '../../core/names.js';
import { HostHome, tokenOf } from '../../identity/host-home.js';
import { layoutNamed } from '../../layouts/registry.js';
import { homeFolder } from '../../platform/environment.js';
import { isLocked } from '../../platform/process-lock.js';
import { mountFolder, rootOf } from '../../relay/mounting.js';
import { adminClient, membershipFor, using } from '../access.js';
import { notEmpty, repeated } from '../input.js';
import { example, globalsOf, printResult, remark } from '../output.js';

interface Flags {
  layout?: string;
  agent?: string[];
  takeover?: boolean;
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
    .addHelpText('after', example('postrider mount ./mail --team demo --agent alice'))
    .action(
      async (folder: string, { agent: agents = [], takeover = false, ...flags }: Flags, command: Command) => {
        const home = new HostHome(homeFolder());
        const existing = home.mounts().find(({ root }) => root === rootOf(folder));
        const layout = layoutNamed(flags.layout ?? existing?.layout ?? 'plain');
        const wrongName = agents.find((name) => !isName(name));
        if (wrongName !== undefined) throw new PostriderError('invalid', whyNotAName(wrongName));
        const membership = await membershipFor(globalsOf(command).team ?? existing?.team, home);
        const { mount, skipped } = await using(adminClient(tokenOf(membership)), (admin) =>
          mountFolder({ home, membership, admin }, { folder, layout, agents, takeover }),
        );
        for (const name of skipped) {
          remark(
            `Left out: ${isName(name) ? `"${name}", whose name is taken (see --takeover)` : whyNotAName(name)}.`,
          );
        }
        const { root, team } = mount;
        const relayRunning = await isLocked(home.relayLockFolder);
        const listed = mount.agents.join(', ') || 'none yet; add one with --agent';
        const text = `Mounted ${root} for team ${team} (${layout.name} layout). Agents: ${listed}`;
        await printResult(
          command,
          { dir: root, team, layout: layout.name, agents: mount.agents, relayRunning },
          text,
        );
        if (!relayRunning) remark('No relay is running on this home. Start one with: postrider relay');
      },
    );
}
