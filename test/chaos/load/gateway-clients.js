// The users of the SDK: agents behind tokens, and the board's author and claimers.
import { Postrider } from 'postrider';
import { CAST } from '../cast.js';
import { randomFrom } from '../random.js';
import { Author, claimForEver } from './board.js';
import { Correspondent } from './correspondent.js';
import { obey, orders, record } from './orders.js';
import { persistently } from './persistently.js';

const { seed, tokens, addresses } = orders;
const ending = new AbortController();

/** Each knows every gateway, and they start at different ones. */
function clientOf(name, index) {
  const first = index % addresses.length;
  const address = [...addresses.slice(first), ...addresses.slice(0, first)].join(',');
  return new Postrider({ token: tokens[name], address });
}

async function readForEver(client, correspondent, random) {
  for (;;) {
    // One stream hides repeats by itself. Only a new one shows whether the hub has kept the acknowledgements.
    let left = random.between(5, 100);
    await persistently(async () => {
      for await (const message of client.receive()) {
        correspondent.read({ from: message.from, text: message.body, id: message.id });
        await persistently(() => message.ack());
        if (--left === 0) return;
      }
    });
  }
}

function start(member, index) {
  const client = clientOf(member.name, index);
  const correspondent = new Correspondent(member, { record, seed });
  void readForEver(client, correspondent, randomFrom(seed, member.name, 'streams'));
  const send = (to, body, idempotencyKey) =>
    persistently(() => client.send({ to: to.name, body, idempotencyKey }));
  return correspondent.write(send, ending.signal);
}

const author = new Author(clientOf('author', 0).tasks, record);
const writing = [
  ...CAST.filter(({ layout }) => layout === 'gateway').map(start),
  author.write(randomFrom(seed, 'author'), ending.signal),
];
for (const index of [0, 1]) {
  const name = `claimer-${index + 1}`;
  void claimForEver(clientOf('claimer', index).tasks, { name, record, random: randomFrom(seed, name) });
}

obey({
  finish() {
    ending.abort();
    return Promise.all(writing);
  },
  reread: () => author.reread(),
});
