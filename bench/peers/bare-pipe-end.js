// The yardstick: fs.watch, JetStream and group-committed files, and nothing else.
// It has no journal, signatures, validation or receipts, and a crash would double its mail.
import { closeSync, fsync, openSync, readFileSync, renameSync, watch, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { jetstream, jetstreamManager } from '@nats-io/jetstream';
import { connect, headers } from '@nats-io/transport-node';

const GROUP = 64;
const [role, servers, folder] = process.argv.slice(2);
const nats = await connect({ servers, noAsyncTraces: true });
const client = jetstream(nats);
const sync = promisify(fsync);

function send() {
  const waiting = [];
  let inFlight = 0;
  function pump() {
    while (inFlight < GROUP && waiting.length > 0) {
      const name = waiting.shift();
      const header = headers();
      header.set('Name', name);
      inFlight++;
      client.publish('mail', readFileSync(join(folder, 'outbox', name)), { headers: header }).then(() => {
        renameSync(join(folder, 'outbox', name), join(folder, 'sent', name));
        inFlight--;
        pump();
      });
    }
  }
  // Each name is reported twice: as it comes, and as it leaves for sent/.
  const present = new Set();
  watch(join(folder, 'outbox'), (_event, name) => {
    if (present.delete(name)) return;
    present.add(name);
    waiting.push(name);
    pump();
  });
}

async function receive() {
  const manager = await jetstreamManager(nats);
  await manager.streams.add({ name: 'MAIL', subjects: ['mail'] });
  await manager.consumers.add('MAIL', { durable_name: 'reader', ack_policy: 'all' });
  const inbox = openSync(join(folder, 'inbox/new'), 'r');
  const waiting = [];
  let isWriting = false;
  async function write() {
    isWriting = true;
    while (waiting.length > 0) {
      const group = waiting.splice(0, GROUP);
      const names = group.map((message) => message.headers.get('Name'));
      await Promise.all(
        group.map(({ data }, index) => {
          const file = openSync(join(folder, 'tmp', names[index]), 'w');
          writeFileSync(file, data);
          return sync(file).then(() => closeSync(file));
        }),
      );
      for (const name of names) renameSync(join(folder, 'tmp', name), join(folder, 'inbox/new', name));
      await sync(inbox);
      group.at(-1).ack();
    }
    isWriting = false;
  }
  const consumer = await client.consumers.get('MAIL', 'reader');
  await consumer.consume({
    max_messages: 1000,
    callback(message) {
      waiting.push(message);
      if (!isWriting) write();
    },
  });
}

await (role === 'send' ? send() : receive());
process.on('disconnect', () => process.exit());
console.log(JSON.stringify({ event: 'ready' }));
