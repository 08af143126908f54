// The users of the SDK: agents behind tokens, askers, a hoard, a parent, and the board's author and claimers.
import { Postrider } from 'postrider';
import { CAST, EXPERTS } from '../cast.js';
import { randomFrom } from '../random.js';
import { Author, claimForEver } from './board.js';
import { Correspondent } from './correspondent.js';
import { Hoard } from './hoard.js';
import { obey, orders, record } from './orders.js';
import { spawnInTurn } from './parent.js';
import { persistently } from './persistently.js';
import { answererFor, askInTurn } from './questions.js';

const { seed, tokens, addresses, directAddresses, repository, scratch } = orders;
const ending = new AbortController();

/** Each knows every gateway, and they start at different ones. */
function clientOf(name, index) {
  const first = index % addresses.length;
  const address = [...addresses.slice(first), ...addresses.slice(0, first)].join(',');
  return new Postrider({ token: tokens[name], address });
}

/** After a wipe the hub knows the question no more, and the checker judges whether it should have. */
async function respond(client, { id }, body) {
  await persistently(() => client.respond(id, { body, idempotencyKey: id })).catch((error) => {
    if (!['not_found', 'wrong_state'].includes(error.code)) throw error;
    console.error(`The answer to ${id} was refused: ${error.message}`);
  });
}

async function readForEver(client, { correspondent, answerTo, random }) {
  for (;;) {
    // One stream hides repeats by itself. Only a new one shows whether the hub has kept the acknowledgements.
    let left = random.between(5, 100);
    await persistently(async () => {
      for await (const message of client.receive()) {
        const answer = answerTo(message.body);
        // Not awaited: the answer may need the room that reading on makes.
        if (answer) void respond(client, message, answer);
        else correspondent.read({ from: message.from, text: message.body, id: message.id });
        await persistently(() => message.ack());
        if (--left === 0) return;
      }
    });
  }
}

function start(member, index) {
  const client = clientOf(member.name, index);
  const correspondent = new Correspondent(member, { record, seed });
  const [answerTo, random] = [answererFor(member.name, record), randomFrom(seed, member.name, 'streams')];
  void readForEver(client, { correspondent, answerTo, random });
  const send = (to, body, idempotencyKey) =>
    persistently(() => client.send({ to: to.map(({ name }) => name), body, idempotencyKey }));
  return correspondent.write(send, ending.signal);
}

const author = new Author(clientOf('author', 0).tasks, record, repository);
// Over a slow link, filling a store would take the whole run.
const directly = (name) =>
  new Postrider({ token: tokens[name], address: directAddresses.join(','), timeoutMs: 60_000 });
const hoard = new Hoard({ filler: directly('filler'), hoarder: directly('hoarder') }, { record, seed });
const writing = [
  ...CAST.filter(({ layout }) => layout === 'gateway').map(start),
  ...EXPERTS.map((to, index) =>
    askInTurn(
      clientOf(`asks-${to}`, index),
      { to, record, random: randomFrom(seed, 'asks', to) },
      ending.signal,
    ),
  ),
  author.write(randomFrom(seed, 'author'), ending.signal),
  spawnInTurn(
    clientOf('parent', 1),
    { record, random: randomFrom(seed, 'parent'), codeFrom: repository },
    ending.signal,
  ),
];
for (const index of [0, 1]) {
  const name = `claimer-${index + 1}`;
  void claimForEver(clientOf('claimer', index).tasks, {
    name,
    record,
    scratch,
    random: randomFrom(seed, name),
  });
}

obey({
  finish() {
    ending.abort();
    return Promise.all([...writing, hoard.finish()]);
  },
  fill: (store) => hoard.fill(store),
  release: () => hoard.release(),
  reread: () => author.reread(),
});
