import { once } from 'node:events';
import { Queue, Worker } from 'bullmq';
import { freePort } from '../../test/support/world.js';
import { startProgram } from '../support/programs.js';

/** BullMQ on a Redis that syncs every write. Returns a function that times the draining of that many jobs. */
export async function startBullMq(world, { data, concurrency }) {
  const connection = { host: '127.0.0.1', port: await freePort() };
  const settings = { bind: connection.host, port: connection.port, dir: world.folder, save: '' };
  const flags = Object.entries({ ...settings, appendonly: 'yes', appendfsync: 'always' });
  const command = ['redis-server', ...flags.flatMap(([name, value]) => [`--${name}`, String(value)])];
  await startProgram(world, command, { ready: /Ready to accept/ });

  return async (count) => {
    const queue = new Queue('bench', { connection });
    await queue.addBulk(Array.from({ length: count }, () => ({ name: 'job', data })));
    const worker = new Worker('bench', async () => undefined, { connection, concurrency, autorun: false });
    await worker.waitUntilReady();
    let completed = 0;
    worker.on('completed', () => ++completed === count && worker.emit('all done'));
    const startedAt = performance.now();
    worker.run();
    await once(worker, 'all done');
    const rate = (1000 * count) / (performance.now() - startedAt);
    await Promise.all([worker.close(), queue.close()]);
    return { rate };
  };
}
