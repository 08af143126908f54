// A sender and a recipient for each layout, who use only their tool's files.
//   send      writes a message
//   waiting   gives the bodies that the recipient has not consumed
//   consume   takes them, and deletes them where the tool can
//   isFiled   says whether every original has ended where the layout says. `isConsumed`: and the recipient has them all
//   inSight   matches the files in which the recipient finds mail
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { BotBus } from '../support/bot-bus.js';
import { claudeHost } from '../support/claude-stand-in.js';
import { CrewRun } from '../support/pi-crew.js';
import { swarmHost } from '../support/swarm-stand-in.js';

const isEmpty = (folder) => !existsSync(folder) || readdirSync(folder).length === 0;
const textIn = (path) => readFileSync(path, 'utf8');

/** Whether the folder has just those files, with those texts. */
const holdsExactly = (folder, files) =>
  existsSync(folder) &&
  readdirSync(folder).length === files.size &&
  [...files].every(([name, text]) => existsSync(join(folder, name)) && textIn(join(folder, name)) === text);

export async function plain(team, { isOneHost = false } = {}) {
  const from = await team.host('a', isOneHost ? ['alice', 'bob'] : ['alice']);
  const to = isOneHost ? from : await team.host('b', ['bob']);
  const [alice, bob, sent] = [from.mailbox('alice'), to.mailbox('bob'), new Map()];
  return {
    ...{ from, to, inSight: /\/inbox\/new\// },
    send(body) {
      const text = JSON.stringify({ to: 'bob', body });
      sent.set(alice.drop(text), text);
    },
    waiting: () => bob.inbox().map(({ body }) => body),
    consume: () => bob.list('inbox/new').map((name) => JSON.parse(bob.consume(name)).body),
    isFiled: () =>
      holdsExactly(alice.path('sent'), sent) &&
      alice.list('outbox').join() === 'tmp' &&
      [`.postrider/accepted/${team.name}`, 'failed'].every((folder) => isEmpty(alice.path(folder))),
  };
}

export async function claudeTeams(team) {
  const [lead, bob] = [await claudeHost(team, 'a', 'team-lead'), await claudeHost(team, 'b', 'bob')];
  return {
    ...{ from: lead.host, to: bob.host, inSight: /\/inboxes\/bob\.json$/ },
    send: (body) => lead.send('bob', body),
    waiting: () => bob.inbox().map(({ text }) => text),
    consume: () => bob.poll().map(({ text }) => text),
    // A failure would be a notice in the lead's own inbox.
    isFiled: () => lead.inbox('bob').length === 0 && lead.inbox().length === 0,
  };
}

export async function swarmforge(team, { hasDaemon = false } = {}) {
  const [a, b] = [await swarmHost(team, 'a', ['architect']), await swarmHost(team, 'b', ['coder'])];
  const [{ architect }, { coder }, sent] = [a.roles, b.roles, new Map()];
  const bodyOf = (name) => coder.read('inbox/new', name).split('constitution.\n\n')[1]?.replace(/\n$/, '');
  if (hasDaemon) a.startDaemon();
  return {
    ...{ from: a.host, to: b.host, inSight: /(?<!\/relay\/.*)\/inbox\/new\// },
    isReady: () => a.rows().some(([role]) => role === 'coder'),
    async send(body) {
      const name = architect.send('coder', { body });
      sent.set(name, architect.read('outbox', name));
      if (hasDaemon) await a.pass({ wake() {} });
    },
    waiting: () => coder.list('inbox/new').map(bodyOf),
    consume: () =>
      coder.list('inbox/new').map((name) => {
        const body = bodyOf(name);
        rmSync(coder.path('inbox/new', name));
        return body;
      }),
    isFiled: () =>
      holdsExactly(architect.path('sent'), sent) &&
      ['outbox', 'failed'].every((folder) => architect.list(folder).length === 0) &&
      isEmpty(a.state('postrider/accepted', team.name)) &&
      isEmpty(a.state('relay/coder/.swarmforge/handoffs/inbox/new')),
  };
}

/** pi-crew deletes no line. Its agent acknowledges it, and the real tool may then rotate the log. */
export async function piCrew(team, { dialect }) {
  const [from, to, worker] = [await team.host('a'), await team.host('b'), 'worker'];
  const run = new CrewRun(from.root, { dialect }).start([worker]);
  await from.mount(['leader'], { layout: 'pi-crew' });
  await to.mount([worker], { layout: 'pi-crew' });
  const [mirror, sent] = [run.at(to.root), []];
  const file = run.fileOf({ direction: 'inbox', taskId: worker });
  let consumed = 0;
  return {
    ...{ from, to, inSight: /\/mailbox\/.*\.jsonl?$/ },
    isRewritten: dialect === 'described',
    // The relay lets go of a log that it has replaced on a timer, and not as a step of any message.
    timed: /^remove .*\.replaced$/,
    send: (body) => sent.push(run.send('leader', worker, body, { taskId: worker })),
    waiting: () =>
      mirror
        .mailFor(worker)
        .slice(consumed)
        .map(({ body }) => body),
    consume({ isRelayDown = false } = {}) {
      const lines = mirror.mailFor(worker);
      const taken = lines.slice(consumed);
      // The real tool cannot acknowledge a line that delivery.json lacks, so it comes back to the last few.
      for (const { id } of lines.slice(-4))
        if (['queued', 'pending'].includes(mirror.statusOf(id))) mirror.setStatus(id, 'acknowledged');
      if (isRelayDown && taken.length > 0 && dialect === 'real') mirror.rotate(file);
      consumed = lines.length;
      return taken.map(({ body }) => body);
    },
    isFiled: ({ isConsumed }) =>
      String(run.lines(file).map(({ body }) => body)) === String(sent.map(({ body }) => body)) &&
      run.mailFor('leader').length === 0 &&
      (!isConsumed || sent.slice(-4).every(({ id }) => run.statusOf(id) === 'acknowledged')),
  };
}

export async function botBus(team) {
  const [from, to] = [await team.host('a'), await team.host('b')];
  await from.mount(['oper'], { layout: 'bot-bus' });
  await to.mount(['tutor'], { layout: 'bot-bus' });
  const [here, there] = [new BotBus(from.root), new BotBus(to.root)];
  return {
    ...{ from, to, inSight: /\/tutor\/inbox\// },
    send: (body) => here.send('oper', 'tutor', body),
    waiting: () => there.inbox('tutor').map(({ content }) => content),
    consume: () =>
      there.inbox('tutor').map(({ name, content }) => {
        rmSync(there.path('tutor', name));
        return content;
      }),
    isFiled: () =>
      [...here.list('tutor'), ...here.list('oper')].length === 0 &&
      isEmpty(join(from.root, 'sessions/.postrider/accepted', team.name, 'tutor')),
  };
}
