import { execFileSync } from 'node:child_process';
import {
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder, sharedWorld } from '../../support/hooks.js';
import { until } from '../../support/wait.js';

const world = sharedWorld();

test('each bad file goes to failed/ unchanged, with its reason, and the next message goes through', async () => {
  const { alice, bob } = await world.team().pair();
  const outside = scratchFolder();
  const secret = JSON.stringify({ to: 'bob', body: 'outside the mount' });
  writeFileSync(join(outside, 'secret.json'), secret);
  const files = {
    'broken.json': ['{"to": "bob", "body": "unfinished', /not valid JSON: .* at line 1, column 23/],
    'empty.json': ['', /it is empty/],
    'oversized.json': [
      JSON.stringify({ to: 'bob', body: 'x'.repeat(8 * 2 ** 20) }),
      /limit of 8388608 \(limits.messageBytes\)/,
    ],
    'traversal.json': [
      JSON.stringify({ to: `../../../..${outside}/x`, body: 'x' }),
      /"\.\.\/.*" is not a valid name/,
    ],
    'no-body.json': ['{"to":"bob","text":"hi"}', /"body" is missing/],
  };
  // A reason must not be written through this.
  symlinkSync(join(outside, 'secret.json'), alice.path('failed/no-body.json.err'));
  for (const [name, [text]] of Object.entries(files)) alice.drop(text, name);
  symlinkSync(join(outside, 'secret.json'), alice.path('outbox/link.json'));
  execFileSync('mkfifo', [alice.path('outbox/fifo.json')]);
  mkdirSync(alice.path('outbox/folder.json'));
  alice.drop({ to: 'bob', body: 'next' });

  await bob.receives(1);
  for (const [name, [text, reason]] of Object.entries(files)) {
    expect(await alice.failure(name)).toMatch(reason);
    expect(alice.read('failed', name) === text).toBe(true);
  }
  expect(await alice.failure('link.json')).toContain('symbolic link');
  expect(await alice.failure('fifo.json')).toContain('named pipe');
  expect(await alice.failure('folder.json')).toContain('a folder');
  expect(readlinkSync(alice.path('failed/link.json'))).toBe(join(outside, 'secret.json'));
  expect(lstatSync(alice.path('failed/fifo.json')).isFIFO()).toBe(true);
  expect(await bob.bodies(1)).toEqual(['next']);
  expect(readdirSync(outside)).toEqual(['secret.json']);
  expect(readFileSync(join(outside, 'secret.json'), 'utf8')).toBe(secret);
});

test('an unknown name fails after its grace, with the nearest names, while the others get their copies', async () => {
  const { team, alice, bob } = await world.team().pair();
  const text = JSON.stringify({ to: ['bobb', 'bob'], body: 'typo' });
  const name = alice.drop(text);
  alice.drop({ to: 'late', body: 'in time' });
  alice.drop({ to: 'bob', body: 'next' });
  expect(await bob.bodies(2)).toEqual(['typo', 'next']);
  expect(alice.list('failed')).toEqual([]);
  const late = await team.client('late');
  expect((await late.receive().next()).value.body).toBe('in time');

  const reason = await alice.failure(name);
  expect(reason).toMatch(/Unknown recipient "bobb".* Nearest names: bob,/);
  expect(reason).toContain('Do not send it again to: bob');
  expect(alice.read('failed', name)).toBe(text);
  expect(alice.list('sent')).not.toContain(name);
});

test('other files are left alone, and odd names are no obstacle', async () => {
  const { alice, bob } = await world.team().pair();
  const message = (body) => JSON.stringify({ to: 'bob', body });
  const ignored = ['.hidden.json', 'a.json.swp', 'a.json~', 'a.sync-conflict-20260101.json', 'notes.txt'];
  for (const name of [...ignored, 'tmp/draft.json'])
    writeFileSync(alice.path('outbox', name), message('ignored'));
  alice.drop(message('long'), `${'é'.repeat(125)}.json`);
  alice.drop(message('odd'), '-rf $(x) "\n.JSON');
  if (process.platform === 'linux') {
    writeFileSync(Buffer.from(`${alice.path('outbox')}/caf\xe9.json`, 'latin1'), message('not UTF-8'));
  }
  const sent = process.platform === 'linux' ? ['long', 'not UTF-8', 'odd'] : ['long', 'odd'];
  expect((await bob.bodies(sent.length)).sort()).toEqual(sent);
  await until('all in sent/', () => alice.list('sent').length === sent.length);
  expect(alice.list('outbox')).toEqual([...ignored, 'tmp']);
});

test('two failed files of one name are both kept', async () => {
  const { alice } = await world.team().pair();
  await alice.failure(alice.drop('{"n":1}', 'same.json'));
  alice.drop('{"n":2}', 'same.json');
  await until(
    'both, with their reasons',
    () => alice.list('failed').filter((name) => !name.startsWith('.')).length === 4,
  );
  const kept = alice.list('failed').filter((name) => name.endsWith('.json'));
  expect(kept.map((name) => alice.read('failed', name)).sort()).toEqual(['{"n":1}', '{"n":2}']);
});

test('a folder that is swapped for a link is not followed, and its mail waits in order until it is mended', async () => {
  const { a, b, alice, bob } = await world.team().pair();
  const [carol] = await b.mount(['carol']);
  const outside = scratchFolder();
  await b.relay.stop();
  rmSync(bob.path('inbox/new'), { recursive: true });
  symlinkSync(outside, bob.path('inbox/new'));
  await b.startRelay();
  for (const body of ['one', 'two']) alice.drop({ to: 'bob', body });
  await b.relay.logged(/inbox\/new must be a folder, but is a symbolic link/);
  alice.drop({ to: ['bob', 'carol'], body: 'three' });
  expect(await carol.bodies(1)).toEqual(['three']);
  expect(readdirSync(outside)).toEqual([]);
  rmSync(bob.path('inbox/new'));
  mkdirSync(bob.path('inbox/new'), { recursive: true });
  expect(await bob.bodies(3)).toEqual(['one', 'two', 'three']);

  await a.relay.stop();
  writeFileSync(join(outside, 'private.json'), '{"to":"bob","body":"outside the mount"}');
  renameSync(alice.path('outbox'), alice.path('was-outbox'));
  symlinkSync(outside, alice.path('outbox'));
  await (await a.startRelay()).logged(/outbox must be a folder, but is a symbolic link/);
  expect(readdirSync(outside)).toEqual(['private.json']);
  expect(bob.inbox()).toHaveLength(3);
});
