import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { BotBus } from '../support/bot-bus.js';
import { sharedWorld } from '../support/hooks.js';
import { until } from '../support/wait.js';

const world = sharedWorld();

function untilProblems(host, codes) {
  const client = world.client({ token: host.token });
  const check = async () => {
    const { problems } = await client.teamStatus({ patienceMs: 0 });
    const found = problems.filter(({ code }) => ['conflict_copy', 'stray_file'].includes(code));
    return String(found.map(({ code }) => code).sort()) === String(codes) && found;
  };
  return until(`the problems [${codes}]`, check, { everyMs: 100 });
}

test('what lies in a plain outbox and is never sent is a problem, until it is mended', async () => {
  const { a, alice, bob } = await world.team().connectedPair();
  const message = (body) => JSON.stringify({ to: 'bob', body });
  for (const quiet of ['.gitkeep', 'm.json.swp', 'tmp/draft.json'])
    writeFileSync(alice.path('outbox', quiet), '');
  alice.drop(message('first'), 'm.json');
  const copies = ['m_conflict-20260101-100000.json', 'm-DESKTOP-4F7K2QX.json', 'm 2.json'];
  for (const name of copies) alice.drop(message('first'), name);
  alice.drop(message('text'), 'm.json.txt');
  mkdirSync(alice.path('outbox/bob'));
  // Nothing shows that these are copies.
  alice.drop(message('numbered'), 'm 3.json');
  alice.drop(message('by computer'), 'load-DESKTOP-4F7K2QX.json');
  expect((await bob.bodies(3)).sort()).toEqual(['by computer', 'first', 'numbered']);

  const problems = await untilProblems(a, ['conflict_copy', 'stray_file']);
  const textOf = (code) => problems.find((problem) => problem.code === code).text;
  for (const name of copies) expect(textOf('conflict_copy')).toContain(`"${name}"`);
  expect(textOf('stray_file')).toContain('holds "bob", "m.json.txt". Only files named *.json are sent');

  for (const name of [...copies, 'bob']) rmSync(alice.path('outbox', name), { recursive: true });
  renameSync(alice.path('outbox/m.json.txt'), alice.path('outbox/n.json'));
  await untilProblems(a, []);
  expect((await bob.bodies(4)).sort()).toEqual(['by computer', 'first', 'numbered', 'text']);
});

test('so is a refused file that cannot be moved to failed/, and it holds nothing up', async () => {
  const { a, alice, bob } = await world.team().connectedPair();
  rmSync(alice.path('failed'), { recursive: true });
  writeFileSync(alice.path('failed'), '');
  const name = alice.drop({ body: 'for nobody' });
  alice.drop({ to: 'bob', body: 'next' });
  expect(await bob.bodies(1)).toEqual(['next']);
  const [{ text }] = await untilProblems(a, ['stray_file']);
  expect(text).toContain('cannot be moved to failed/: "to" is missing');
  rmSync(alice.path('failed'));
  await untilProblems(a, []);
  await alice.failure(name);
});

test("so is what lies in a bus's inbox for a bot that lives elsewhere", async () => {
  const team = world.team();
  const [a, b] = [await team.host('a'), await team.host('b', ['bob'])];
  await a.mount(['alice'], { layout: 'bot-bus' });
  await Promise.all([a.startRelay(), b.startRelay()]);
  const bus = new BotBus(a.root);
  const { id, text } = bus.send('alice', 'bob', 'first');
  for (const name of [`${id}_conflict-20260101-100000.msg`, `${id} 2.msg`, `${id}.msg.txt`])
    bus.drop('bob', name, text);
  await untilProblems(a, ['conflict_copy', 'stray_file']);

  rmSync(bus.path('bob', `${id}.msg.txt`));
  await untilProblems(a, ['conflict_copy']);
  bus.drop('bob', 'broken.msg', '{"id":');
  const problems = await untilProblems(a, ['conflict_copy', 'stray_file']);
  expect(problems.map((problem) => problem.text).join()).toContain(
    'broken.msg is left where it is. The file is not valid JSON',
  );
  bus.send('alice', 'bob', 'last');
  expect(await b.mailbox('bob').bodies(2)).toEqual(['first', 'last']);
  bus.drain('bob');
  await untilProblems(a, []);
});
