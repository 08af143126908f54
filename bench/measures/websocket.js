// The same work directly and in WebSockets through nginx, under TLS both ways.
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startNginx, whyMissing } from '../../test/support/real-proxies.js';
import { freePort } from '../../test/support/world.js';
import { FilePipe } from '../support/file-pipe.js';
import { alternate } from '../support/rounds.js';
import { drain } from './claims.js';

const FILE_MB = 50;

async function sideOf(world, url, path) {
  const team = world.team();
  const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  for (const host of [a, b]) {
    if (url) await host.reachOnlyThrough(url);
    await host.startRelay();
  }
  const pipe = FilePipe.between(world, { alice: a.mailbox('alice'), bob: b.mailbox('bob') });
  const client = await team.client('ci', { address: url });
  async function transfer() {
    const startedAt = performance.now();
    await client.send({ to: 'ci', body: 'A file', attachments: [path] });
    const [message] = await client.fetch();
    await client.download(message.attachments[0], `${path}.copy`);
    const megabytes = (2000 * FILE_MB) / (performance.now() - startedAt);
    await client.acknowledge([message.id]);
    return megabytes;
  }
  return async (files, tasks) => ({
    files: (await pipe.burst(files)).rate,
    tasks: (await drain([client.tasks], tasks)).rate,
    megabytes: await transfer(),
  });
}

export async function measure(world, { rounds, files, tasks }) {
  const skipped = whyMissing('nginx');
  if (skipped) return [{ measure: 'In WebSockets', skipped }];
  const [listen, path] = [`127.0.0.1:${await freePort()}`, join(world.folder, 'file')];
  writeFileSync(path, randomBytes(FILE_MB * 1e6));
  await world.hub.child.stop();
  await world.hub.start({ args: ['--url', `http://${listen}`] });
  await startNginx(world, { listen, locations: { '/': `http://${world.hub.addresses.grpc}` } });
  const sides = [await sideOf(world, undefined, path), await sideOf(world, `http://${listen}`, path)];
  for (const warmUp of sides) await warmUp(1000, 500);
  const { direct, ours } = await alternate(rounds, {
    direct: () => sides[0](files, tasks),
    ours: () => sides[1](files, tasks),
  });
  const row = (what, key, unit) => ({
    measure: `In WebSockets: ${what}`,
    unit,
    ours: ours[key],
    theirs: direct[key],
    beside: 'direct',
    atLeast: 0.7,
  });
  return [
    row(`a burst of ${files} files`, 'files', 'files/s'),
    row('claim and complete', 'tasks', 'tasks/s'),
    row('an attachment up and down', 'megabytes', 'MB/s'),
  ];
}
