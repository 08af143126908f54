import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { startProxy } from '../../test/support/proxy.js';
import { numbered, until } from '../../test/support/wait.js';

const RATE = 16_000;
const LONG = { timeoutMs: 600_000, everyMs: 100 };
const MIXES = {
  '100 messages of 15 KB': { sizes: Array(100).fill(15_000), recordBytes: 15_000 },
  '1,000 messages of 1 KB': { sizes: Array(1000).fill(1000), recordBytes: 64_000 },
  'Bodies of 600 and 400 KB, a 300 KB file and 20 of 5 KB': {
    sizes: [600_000, 400_000, ...Array(20).fill(5000)],
    fileBytes: 300_000,
    recordBytes: 400_000,
  },
};

async function cross(world, way, [name, { sizes, fileBytes = 0, recordBytes }]) {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice', 'ann']), await team.host('b', ['bob'])];
  const [alice, bob, slow] = [a.mailbox('alice'), b.mailbox('bob'), way === 'up' ? a : b];
  const proxy = await startProxy(world, world.hub.addresses.nats);
  await slow.reachNatsAt(proxy.address);
  proxy.limit({ [way]: RATE });
  for (const [at, body] of numbered(sizes.length).entries())
    alice.drop({ to: 'bob', body: body.padEnd(sizes[at]) });
  if (fileBytes) {
    writeFileSync(alice.path('data.bin'), randomBytes(fileBytes));
    alice.drop({ to: 'bob', body: 'file', attachments: [alice.path('data.bin')] });
  }
  const count = sizes.length + Math.sign(fileBytes);
  await (slow === a ? b : a).startRelay();
  if (slow === b) await until('all to be on the hub', () => alice.list('sent').length === count, LONG);
  await slow.startRelay();
  const startedAt = performance.now();
  await until('the link to be busy', () => proxy.bytesUp + proxy.bytesDown > 100_000, LONG);
  const droppedAt = performance.now();
  a.mailbox('ann').drop({ to: 'bob', body: 'small', priority: 0 });
  await until('the small message', () => bob.list('inbox/new').some((file) => file.startsWith('00')), LONG);
  const small = (performance.now() - droppedAt) / 1000;
  await until('all to arrive', () => bob.list('inbox/new').length === count + 1, LONG);
  const ideal = sizes.reduce((sum, size) => sum + size, fileBytes) / RATE;
  return [
    {
      measure: `${name}, 16 KB/s ${way}`,
      ours: (performance.now() - startedAt) / 1000,
      unit: 's',
      beside: 'bodies alone',
      theirs: ideal,
      atMost: 1.5,
    },
    {
      measure: "Another pair's small message meanwhile",
      ours: small,
      unit: 's',
      atMost: 15 + recordBytes / RATE,
    },
  ];
}

/** The links are the limit, so all run side by side, and once. */
export async function measure(world) {
  const runs = Object.entries(MIXES).flatMap((mix) => ['down', 'up'].map((way) => cross(world, way, mix)));
  return (await Promise.all(runs)).flat();
}
