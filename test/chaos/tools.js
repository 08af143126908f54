// Each layout's agent, on the stand-in for its tool. `take` consumes what has come, and gives it in the tool's order.
import { readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { BotBus } from '../support/bot-bus.js';
import { StandIn } from '../support/claude-stand-in.js';
import { Mailbox } from '../support/mailbox.js';
import { CrewRun } from '../support/pi-crew.js';
import { headersIn, Role } from '../support/swarm-stand-in.js';
import { runIdOf } from './cast.js';

/** One listing may miss a file that arrives while it runs, and show a later one. */
function steady(list) {
  for (let last = list(), next = list(); ; [last, next] = [next, list()])
    if (String(last) === String(next)) return next;
}

function fieldsIn(text) {
  try {
    return JSON.parse(text);
  } catch {
    return {};
  }
}

/** As the tools do with a lock that a killed relay has left. */
function breakIfStale(lock, staleMs) {
  if (Date.now() - statSync(lock, { throwIfNoEntry: false })?.mtimeMs > staleMs)
    rmSync(lock, { recursive: true, force: true });
}

function plain({ name, keepsMail }, { root }) {
  const mailbox = new Mailbox(root, name);
  return {
    inbox: mailbox.path('inbox/new'),
    send: (to, body) => mailbox.drop({ to: to.name, body }),
    broadcast: (recipients, body) => mailbox.drop({ to: recipients.map((to) => to.name), body }),
    answer: ({ from, replyTo }, body) => mailbox.drop({ to: from, replyTo, body }),
    *take() {
      for (const file of steady(() => mailbox.list('inbox/new'))) {
        const { id, from, body } = fieldsIn(mailbox.read('inbox/new', file));
        if (keepsMail) mailbox.move({ file }, 'new', 'completed');
        else mailbox.consume(file);
        yield { from, text: body, replyTo: id };
      }
    },
  };
}

function claude({ name, version }, { root, team }) {
  const client = new StandIn(root, team, name, { version });
  const unlock = (owner) => breakIfStale(`${client.inboxPath(owner)}.lock`, 10_000);
  return {
    inbox: join(client.teamFolder, 'inboxes'),
    send(to, body) {
      unlock(to.name);
      client.send(to.name, body);
    },
    take() {
      unlock(name);
      return client.poll();
    },
  };
}

function swarm({ name }, { root }) {
  const role = new Role(root, name);
  return {
    inbox: role.path('inbox/new'),
    send: (to, body) => role.send(to.name, { message: body.split('\n')[0], body }),
    *take() {
      for (const file of steady(() => role.list('inbox/new'))) {
        const whole = role.read('inbox/new', file);
        role.move(file, 'new', 'completed');
        const text = whole.slice(whole.indexOf('\n\n') + 2, -1).replace(/^Re-read your role.*\n\n/, '');
        yield { from: headersIn(whole).from, text };
      }
    },
  };
}

function bus({ name }, { root }) {
  const bots = new BotBus(root);
  return {
    inbox: bots.path(name),
    send: (to, body) => bots.send(name, to.name, body),
    *take() {
      for (const file of steady(() => bots.list(name))) {
        const { from, content } = fieldsIn(readFileSync(bots.path(name, file), 'utf8'));
        rmSync(bots.path(name, file));
        yield { from, text: content };
      }
    },
  };
}

function crew({ name, dialects }, { root }) {
  const runs = dialects.map((dialect) => new CrewRun(root, { id: runIdOf(dialect), dialect }));
  const timesTaken = new Map();
  function unlock(run) {
    for (const file of ['inbox.jsonl', 'outbox.jsonl', 'delivery.json'])
      breakIfStale(run.path(`mailbox/${file}.flock`), 30_000);
  }
  return {
    inbox: runs[0].path('mailbox'),
    isReady: () => runs.every((run) => run.load()),
    send(to, body) {
      const run = runs.find(({ dialect }) => to.dialects?.includes(dialect)) ?? runs[0];
      unlock(run);
      run.send(name, to.name, body);
    },
    // Lines stay, so one is new if the mailbox holds its text more often than it has been taken.
    *take() {
      const timesHeld = new Map();
      for (const run of runs) {
        for (const { id, from, body } of run.mailFor(name)) {
          timesHeld.set(body, (timesHeld.get(body) ?? 0) + 1);
          if (timesHeld.get(body) <= (timesTaken.get(body) ?? 0)) continue;
          timesTaken.set(body, timesHeld.get(body));
          yield { from, text: body };
          unlock(run);
          if (run.dialect === 'real' && run.statusOf(id)) run.setStatus(id, 'acknowledged');
        }
      }
    },
  };
}

const TOOLS = { plain, 'claude-teams': claude, swarmforge: swarm, 'bot-bus': bus, 'pi-crew': crew };

/** `folder` holds the host's mounts. */
export const toolOf = (member, { folder, team }) =>
  TOOLS[member.layout](member, { root: join(folder, member.layout), team });
