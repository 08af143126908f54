import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { AdminClient } from '../../dist/client/admin-client.js';
import { ignoresCase } from '../../dist/platform/fs/letter-case.js';
import { BotBus } from '../support/bot-bus.js';
import { caseFoldingDisk, NO_DISK } from '../support/case-folding-disk.js';
import { StandIn } from '../support/claude-stand-in.js';
import { scratchFolder, sharedWorld } from '../support/hooks.js';
import { until } from '../support/wait.js';

const world = sharedWorld();
const BOTH = 'cannot have both "QA" and "qa"';

test('on a disk that tells case apart, QA and qa are two agents', async ({ skip }) => {
  skip(ignoresCase(scratchFolder()), 'this disk ignores case');
  const team = world.team();
  const [a, b] = [await team.host('a'), await team.host('b', ['QA', 'qa'])];
  await a.mount(['oper'], { layout: 'bot-bus' });
  await Promise.all([a.startRelay(), b.startRelay()]);
  for (const name of ['QA', 'qa']) new BotBus(a.root).send('oper', name, `for ${name}`);
  for (const name of ['QA', 'qa']) expect(await b.mailbox(name).bodies(1)).toEqual([`for ${name}`]);
});

test('while a mount ignores case, no agent, token, queue or host gets a name that differs only in that', async () => {
  const team = world.team();
  const [mac, b] = [await team.host('mac'), await team.host('b', ['QA'])];
  const admin = world.closeLater(new AdminClient({ token: mac.token }));
  await admin.claimAgents({ agents: ['oper'], layout: 'bot-bus', onHeld: 'refuse', ignoresCase: true });

  await expect(b.mount(['qa'])).rejects.toThrow(`${BOTH} with the bot-bus mount on host mac`);
  await expect(team.token('qa')).rejects.toThrow(BOTH);
  await expect((await team.client('ci')).queues.add('qa')).rejects.toThrow('"qa" and "QA"');
  await expect(team.token('Postrider')).rejects.toThrow('"postrider" and "Postrider"');
  await expect(world.hub.admin().invite(team.name, 'B')).rejects.toThrow('"b-cli" and "B-cli"');

  await admin.releaseAgents(['oper']);
  await expect(team.token('qa')).resolves.toBeTypeOf('string');
});

test('on a disk that ignores case, whichever comes last is refused: a name or the mount', async ({
  skip,
}) => {
  const disk = caseFoldingDisk();
  if (!disk) return skip(NO_DISK);
  for (const layout of ['bot-bus', 'claude-teams', 'swarmforge']) {
    const team = world.team();
    const [mac, b] = [await team.host('mac'), await team.host('b', ['QA'])];
    const onMac = (agents: string[]) => mac.mount(agents, { layout, folder: join(disk, layout) });
    await expect(onMac(['qa'])).rejects.toThrow(BOTH);
    await onMac(['oper']);
    await expect(b.mount(['qa'])).rejects.toThrow(BOTH);
    await expect(b.mount(['Oper'])).rejects.toThrow('"oper" and "Oper"');

    const late = world.team();
    await late.host('b', ['QA', 'qa']);
    const mounting = (await late.host('mac')).mount(['oper'], {
      layout,
      folder: join(disk, `late ${layout}`),
    });
    await expect(mounting).rejects.toThrow(`${BOTH} with the ${layout} mount on host mac`);
  }
});

test('a plain mount there minds only its own folders', async ({ skip }) => {
  const disk = caseFoldingDisk();
  if (!disk) return skip(NO_DISK);
  const team = world.team();
  const mac = await team.host('mac');
  const folder = join(disk, 'mail');
  const mount = (...agents: string[]) =>
    mac.run(['mount', folder, ...agents.flatMap((one) => ['--agent', one])]);
  expect(await mount('QA', 'qa')).toMatchObject({ code: 2, stderr: expect.stringContaining(BOTH) });
  expect(existsSync(folder)).toBe(false);
  await mac.mount(['QA'], { folder });
  await expect(mac.mount(['qa'], { folder })).rejects.toThrow(BOTH);
  await team.host('b', ['qa']);
  // The folder outlasts its agent, with any mail in it.
  await mac.run(['unmount', folder]);
  await expect(mac.mount(['qa'], { folder, takeover: true })).rejects.toThrow(BOTH);
});

test('a teammate that is spawned there beside its twin is refused, and their one inbox is not sent on', async ({
  skip,
}) => {
  const disk = caseFoldingDisk();
  if (!disk) return skip(NO_DISK);
  const team = world.team();
  const [mac, b] = [await team.host('mac'), await team.host('b', ['QA'])];
  mac.configure({ relay: { rescan: '200ms' } });
  await mac.mount(['team-lead'], { layout: 'claude-teams', folder: disk });
  const [relay] = await Promise.all([mac.startRelay(), b.startRelay()]);
  const lead = new StandIn(disk, team.name, 'team-lead');
  lead.send('QA', 'before');
  await b.mailbox('QA').receives(1);
  await until('the inbox to be trimmed', () => lead.inbox('QA').length === 0);

  lead.editConfig((config) => ({
    ...config,
    members: [...config.members, { name: 'qa', backendType: 'tmux' }],
  }));
  await until('the refusal', () => relay.stderr.includes(JSON.stringify(BOTH).slice(1, -1)));
  lead.send('qa', 'for the teammate');
  await lead.gets('share one inbox');
  expect(lead.as('qa').poll()).toMatchObject([{ text: 'for the teammate' }]);

  lead.editConfig((config) => ({ ...config, members: config.members.filter(({ name }) => name !== 'qa') }));
  lead.send('QA', 'after');
  expect(await b.mailbox('QA').bodies(2)).toEqual(['before', 'after']);
});
