import { storeOf } from '../../test/support/outside-nats.js';
import { firstOf, numbered, until } from '../../test/support/wait.js';
import { memoryOf, WITHOUT_PROC } from '../support/programs.js';

const LONG = { timeoutMs: 300_000, everyMs: 100 };
const BODY = 'x'.repeat(8 * 2 ** 20 - 1000);

export async function measure(world) {
  const measure = 'One send of 8 MiB to 100 folders and 30 open streams';
  if (WITHOUT_PROC) return [{ measure, skipped: WITHOUT_PROC }];
  const team = world.team();
  const [folders, tokens] = [numbered(100, 'agent'), numbered(30, 'token')];
  const { a, alice, bob } = await team.connectedPair();
  const host = await team.host('c', folders);
  await host.startRelay();
  const [lead, { state }] = [await team.client('lead'), await storeOf(world, team)];
  const streams = [];
  for (const name of tokens)
    streams.push(firstOf((await team.client(name)).receive()).then(({ body }) => body.length));
  await a.untilTeamIsHealthy();

  const startedAt = performance.now();
  await lead.send({ to: [...folders, ...tokens], body: BODY });
  const stored = (await state('OBJ_blobs')).bytes + (await state('MAIL')).bytes;
  const smallAt = performance.now();
  alice.drop({ to: 'bob', body: 'small' });
  await bob.receives(1, { timeoutMs: LONG.timeoutMs });
  const smallMs = performance.now() - smallAt;
  await until(
    'every folder',
    () => folders.every((name) => host.mailbox(name).list('inbox/new').length === 1),
    LONG,
  );
  if ((await Promise.all(streams)).some((length) => length !== BODY.length))
    throw new Error('A stream got another body');
  const peak = (who, pid) => ({
    measure: `The peak memory of ${who}`,
    ours: memoryOf(pid).peak,
    unit: 'MB',
    atMost: 300,
  });
  return [
    { measure, ours: (performance.now() - startedAt) / 1000, unit: 's' },
    {
      measure: 'What the hub stores of it',
      ours: stored / 1e6,
      unit: 'MB',
      beside: 'its body',
      theirs: BODY.length / 1e6,
      atMost: 1.1,
    },
    { measure: "Another pair's small message meanwhile", ours: smallMs, unit: 'ms' },
    peak('the hub', world.hub.child.process.pid),
    peak('nats-server', world.hub.serverPid()),
    peak("the folders' relay", host.relay.process.pid),
  ];
}
