// The yardstick for the board: a KV bucket, one watch and compare-and-set, all in this process.
// It has no gateway, tokens, leases, priorities or history.
import { Kvm } from '@nats-io/kv';
import { connect } from '@nats-io/transport-node';
import { startBareServer } from './bare-server.js';

/** It has the calls of the SDK's `tasks` that the benchmarks use. */
export async function startBareBoard(world, binary) {
  const servers = await startBareServer(world, binary);
  const nats = world.closeLater(await connect({ servers, noAsyncTraces: true }));
  const bucket = await new Kvm(nats).create('board');
  const [pending, waiting] = [[], []];
  let lastId = 0;
  async function follow(watch) {
    for await (const entry of watch) {
      const task = { ...entry.json(), revision: entry.revision };
      if (task.status !== 'pending') continue;
      if (waiting.length > 0) waiting.shift()(task);
      else pending.push(task);
    }
  }
  follow(await bucket.watch());
  async function change({ revision, ...task }, status) {
    const text = JSON.stringify({ ...task, status });
    return { ...task, revision: await bucket.update(String(task.id), text, revision) };
  }
  return {
    create: (fields) =>
      bucket.put(String(++lastId), JSON.stringify({ ...fields, id: lastId, status: 'pending' })),
    claim: async () =>
      change(pending.shift() ?? (await new Promise((give) => waiting.push(give))), 'claimed'),
    complete: (task) => change(task, 'completed'),
  };
}
