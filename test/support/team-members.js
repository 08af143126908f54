// One team member for each tool. Each sends, reads and replies only as that tool's agent can.
// `send` gives the id by which the sender knows its message. `gets` waits for a text, and gives what the tool shows.
import { until } from './wait.js';
import { BotBus } from './bot-bus.js';
import { claudeHost } from './claude-stand-in.js';
import { CrewRun } from './pi-crew.js';
import { headersIn, swarmHost } from './swarm-stand-in.js';

/** Among the names in a tool's own roster: the name itself, or its alias. */
function addressIn(names, name) {
  const stem = `${name.replace(/[^A-Za-z0-9]/g, '-')}--`;
  return until(`an address for ${name}`, () => names().find((one) => one === name || one.startsWith(stem)));
}

/** As the hint at the end of a question asks. */
const marked = (got, text) => `${/begin it with "(Re [\w-]+:)"/.exec(got.text)[1]} ${text}`;

export async function claudeLead(team) {
  const client = await claudeHost(team, 'claude', 'team-lead');
  await client.host.startRelay();
  const taken = [];
  const addressOf = (name) => addressIn(() => client.members(), name);
  return {
    name: 'team-lead',
    addressOf,
    send: async (to, { body }) => client.send(await addressOf(to), body).msg_id,
    async gets(part) {
      const entry = await until(`team-lead to get "${part}"`, () => {
        taken.push(...client.poll());
        return taken.find(({ text }) => text.includes(part));
      });
      return { from: entry.from, text: entry.text, replyTo: entry.reply_to };
    },
    reply: (got, text) => client.send(got.from, text),
    answer: (got, text) => client.send(got.from, marked(got, text)),
    count: () => taken.length + client.inbox().length,
  };
}

export async function swarmRole(team, name) {
  const swarm = await swarmHost(team, 'swarm', [name]);
  await swarm.host.startRelay();
  const role = swarm.roles[name];
  const addressOf = (other) => addressIn(() => swarm.rows().map(([first]) => first), other);
  const files = () => role.list('inbox/new').map((file) => role.read('inbox/new', file));
  return {
    name,
    addressOf,
    async send(to, { body, kind, priority }) {
      const [message] = body.split('\n');
      const headers = { message, body, kind, priority: String(priority).padStart(2, '0') };
      return /^\d\d_(.*)_to_/.exec(role.send(await addressOf(to), headers))[1];
    },
    async gets(part) {
      const file = await until(`${name} to get "${part}"`, () => files().find((text) => text.includes(part)));
      const { from, priority, kind, message, reply_to: replyTo } = headersIn(file);
      const text = file.slice(file.indexOf('\n\n') + 2, -1);
      return { from, text, priority, kind, message, replyTo };
    },
    reply: (got, message) => role.send(got.from, { message }),
    answer: (got, text) => role.send(got.from, { message: marked(got, text) }),
    count: () => files().length,
  };
}

export async function busBot(team, name) {
  const host = await team.host('bus');
  await host.mount([name], { layout: 'bot-bus' });
  await host.startRelay();
  const bus = new BotBus(host.root);
  return {
    name,
    send: (to, { body }) => bus.send(name, to, body).id,
    async gets(part) {
      const find = () => bus.inbox(name).find(({ content }) => content.includes(part));
      const { id, from, content, reply_to: replyTo } = await until(`${name} to get "${part}"`, find);
      return { id, from, text: content, replyTo };
    },
    reply: (got, text) => bus.send(name, got.from, text),
    answer: (got, text) => bus.sendSh(name, got.from, text, got.id),
    count: () => bus.list(name).length,
  };
}

/** A worker in each dialect, on a host apart from their leader's. */
export async function crewWorkers(team, names) {
  const [leader, host] = [await team.host('crew-leader'), await team.host('crew')];
  const runs = Object.entries(names).map(([dialect, name]) => {
    return { name, run: new CrewRun(leader.root, { dialect }).start([name]) };
  });
  await leader.mount(['leader'], { layout: 'pi-crew' });
  await host.mount(Object.values(names), { layout: 'pi-crew' });
  await Promise.all([leader.startRelay(), host.startRelay()]);
  return Promise.all(runs.map(({ name, run }) => crewWorker(run, run.at(host.root), name)));
}

async function crewWorker(original, run, name) {
  original.send('leader', name, 'Start');
  await until(`the run of ${name}`, () => run.load() && run.mailFor(name).length > 0);
  // The described dialect has no fields for a kind or a reference.
  const asFields = (fields) => (run.dialect === 'real' ? fields : { data: fields });
  const urgent = run.dialect === 'real' ? 'urgent' : 'high';
  const reply = (got, body) => run.send(name, got.from, body, asFields({ replyTo: got.id }));
  return {
    name,
    runId: run.id,
    send: (to, { body, kind }) => run.send(name, to, body, { priority: urgent, ...asFields({ kind }) }).id,
    async gets(part) {
      const find = () => run.mailFor(name).find(({ body }) => body.includes(part));
      const { id, from, body, priority, kind, replyTo, data } = await until(`${name} to get "${part}"`, find);
      return {
        id,
        from,
        text: body,
        priority,
        kind: kind ?? data?.kind ?? 'message',
        replyTo: replyTo ?? data?.replyTo,
      };
    },
    reply,
    answer: reply,
    count: () => run.mailFor(name).filter(({ from }) => from !== 'leader').length,
  };
}

export async function plainAgent(team, name) {
  const host = await team.host('plain', [name]);
  await host.startRelay();
  const mailbox = host.mailbox(name);
  const reply = (got, body) => mailbox.drop({ to: got.from, body, replyTo: got.id });
  return {
    name,
    send: (to, message) => mailbox.drop({ to, ...message }),
    async gets(part) {
      const message = await mailbox.finds(({ body }) => body.includes(part));
      return { ...message, text: message.body, replyTo: message.replyToFile };
    },
    reply,
    answer: reply,
    count: () => mailbox.list('inbox/new').length,
  };
}

export async function gatewayToken(team, name) {
  const client = await team.client(name);
  const taken = [];
  const reply = (got, body) => client.send({ to: got.from, body, replyTo: got.id });
  // One at a time: a second stream would repeat what the first has not acknowledged yet.
  let reading = Promise.resolve();
  const readOn = () => (reading = reading.then(readWaiting));
  async function readWaiting() {
    for await (const message of client.receive({ follow: false })) {
      taken.push(message);
      await message.ack();
    }
    return taken;
  }
  return {
    name,
    send: async (to, message) => (await client.send({ to, ...message })).id,
    async gets(part) {
      const find = async () => (await readOn()).find(({ body }) => body.includes(part));
      const message = await until(`${name} to get "${part}"`, find, { everyMs: 50 });
      return { ...message, text: message.body };
    },
    reply,
    answer: reply,
    count: async () => (await readOn()).length,
  };
}
