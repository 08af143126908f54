import { mkdirSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { crashAtRename } from '../../crash-points/seamed-relay.js';
import { sharedWorld } from '../../support/hooks.js';
import { BotBus } from '../../support/bot-bus.js';
import { untilAgent } from '../../support/wait.js';

const world = sharedWorld({ limits: { unknownNameGrace: '200ms' } });

async function busHost(team, name, bots) {
  const host = await team.host(name);
  host.configure({ relay: { rescan: '100ms' } });
  await host.mount(bots, { layout: 'bot-bus' });
  return [host, new BotBus(host.root)];
}

test('files cross hosts with their names and bytes, once, though both relays crash and the drain deletes them', async () => {
  const team = world.team();
  const [a, here] = await busHost(team, 'a', ['oper']);
  const [b, there] = await busHost(team, 'b', ['life_tutor']);
  const stamps = ['1766000000123456789', '1766000000124', '1766000001N'];
  const sent = stamps.map((ts) => here.send('oper', 'life_tutor', `héllo "${ts}"`, { ts, extra: [1] }));
  writeFileSync(here.path('life_tutor', 'unfinished.tmp'), '{');
  await a.spawn(['relay'], crashAtRename('after:accepted')).ended;
  await Promise.all([a.startRelay(), b.spawn(['relay'], crashAtRename('after:inbox')).ended]);
  expect(there.inbox('life_tutor')).toMatchObject(sent.slice(0, 1));
  there.drain('life_tutor');
  await b.startRelay();
  expect(await there.holds('life_tutor', 2)).toMatchObject(sent.slice(1));
  expect(here.list('life_tutor')).toEqual(['unfinished.tmp']);

  const id = there.sendSh('life_tutor', 'oper', 'thanks', sent[0].id);
  expect(await here.holds('oper', 1)).toMatchObject([{ name: `${id}.msg`, reply_to: sent[0].id }]);
});

test('replies find their way between a bot and others, with or without reply_to', async () => {
  const team = world.team();
  const [a, bus] = await busHost(team, 'a', ['oper']);
  const ci = await team.client('ci');
  await a.startRelay();
  const asking = a.run(['ask', 'oper', 'Ship it?', '--from', 'a-cli', '--wait', '20s']);
  expect(await bus.holds('oper', 1)).toMatchObject([
    { from: 'a-cli', to: 'oper', ts: expect.stringMatching(/^\d{19}$/), content: '[question] Ship it?' },
  ]);
  bus.drain('oper');
  bus.send('oper', 'a-cli', 'Yes');
  expect(await asking).toMatchObject({ code: 0, stdout: expect.stringContaining('Yes') });

  const [pat] = await a.mount(['pat'], { folder: `${a.root}-plain` });
  await untilAgent(ci, 'pat', () => true);
  for (const body of ['one', 'two']) pat.drop({ to: 'oper', body });
  const [one] = await bus.holds('oper', 2);
  bus.drain('oper');
  const id = bus.sendSh('oper', 'pat', 'about one', one.id);
  const [reply] = await pat.receives(1);
  expect(reply).toMatchObject({ from: 'oper', body: 'about one', replyTo: expect.stringMatching(/-00$/) });
  pat.drop({ to: 'oper', body: 'noted', replyTo: reply.id });
  expect(await bus.holds('oper', 1)).toMatchObject([{ content: 'noted', reply_to: id }]);
});

test('mail that cannot go stays and is reported, and only an empty new folder becomes a bot', async () => {
  const team = world.team();
  const a = await team.host('a');
  const bus = new BotBus(a.root);
  a.configure({ relay: { rescan: '100ms' } });
  mkdirSync(bus.path('oper'), { recursive: true });
  const mounted = await a.run(['mount', a.root, '--json']);
  expect(JSON.parse(mounted.stdout)).toMatchObject({ layout: 'bot-bus', agents: ['oper'] });
  const token = await team.token('ci');
  await a.startRelay();

  const typo = bus.send('oper', 'opre', 'to nobody');
  const garbled = bus.drop('ci', '1-1-1.msg', '{"id":"1-1-1","from":"oper","content":"a\\');
  const forged = bus.send('a-cli', 'ci', 'not from a bot');
  mkdirSync(bus.path('newbie'), { recursive: true });
  bus.send('newbie', 'ci', 'hello');
  const notices = (await bus.holds('oper', 2)).map(({ from, content }) => `${from}: ${content}`).sort();
  expect(notices).toEqual([
    expect.stringMatching(/^postrider: .*nobody named "opre" \(nearest: oper/),
    expect.stringMatching(/^postrider: Not delivered to ci: The file is not valid JSON/),
  ]);
  const received = await world.home('ci').run(['recv', '--json', '--wait', '20s'], {
    env: { POSTRIDER_TOKEN: token },
  });
  expect(JSON.parse(received.stdout)).toMatchObject({ from: 'newbie', body: 'hello' });
  await a.relay.logged(/a-cli, is not a bot of this mount/);
  expect([bus.list('opre'), bus.list('ci')]).toEqual([[typo.name], [garbled.name, forged.name]]);
  expect(a.relay.stderr).not.toMatch(/newcomer.*opre/);
});
