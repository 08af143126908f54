// Random kills seldom land next to a rename, so these land exactly there.
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { preload } from '../support/processes.js';
import { numbered, until } from '../support/wait.js';

const world = sharedWorld();

test.each([
  ['sender', 'after:accepted'],
  ['sender', 'before:sent'],
  ['sender', 'after:sent'],
  ['receiver', 'before:inbox/new'],
  ['receiver', 'after:inbox/new'],
])(
  'a %s killed %s loses and doubles nothing, though the recipient deletes what it reads',
  async (side, crash) => {
    const team = world.team();
    const [a, b] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
    const [victim, other] = side === 'sender' ? [a, b] : [b, a];
    const [alice, bob] = [a.mailbox('alice'), b.mailbox('bob')];
    const read = [];
    const readAll = () =>
      read.push(...bob.list('inbox/new').map((name) => JSON.parse(bob.consume(name)).body));
    for (const body of numbered(3)) alice.drop({ to: 'bob', body });
    await other.startRelay();
    const doomed = victim.spawn(['relay'], { node: preload('crash-at-rename.js'), env: { CRASH: crash } });
    expect((await doomed.ended).signal).toBe('SIGKILL');
    readAll();

    await victim.startRelay();
    alice.drop({ to: 'bob', body: 'm3' });
    await until('the last message', () => readAll() && read.includes('m3'));
    expect(read).toEqual(numbered(4));
    await until('each in sent/', () => alice.list('sent').length === 4);
    expect(alice.list('.postrider/accepted')).toEqual([]);
  },
);
