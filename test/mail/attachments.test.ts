import { randomBytes } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { claudeHost } from '../support/claude-stand-in.js';
import { scratchFolder, sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { startProxy } from '../support/proxy.js';
import { rawClient } from '../support/raw-grpc.js';
import { firstOf, numbered, until } from '../support/wait.js';
import { World } from '../support/world.js';

const world = sharedWorld({ limits: { attachmentBytes: 5_000_000 } });
const BYTES = randomBytes(3_000_001);

function fileWith(bytes, name = 'data é.bin', folder = scratchFolder()) {
  writeFileSync(join(folder, name), bytes);
  return join(folder, name);
}

async function hubIsEmpty(team) {
  const { state } = await storeOf(world, team);
  await until('the hub to drop the attachments', async () => (await state('OBJ_blobs')).messages === 0, {
    everyMs: 50,
  });
}

test('attachments are on disk before their message, for every recipient, and leave the hub and the spool with it', async () => {
  const team = world.team();
  const [a, b, claude] = [
    await team.host('a', ['alice', 'ann']),
    await team.host('b', ['bob']),
    await claudeHost(team, 'c', 'carol'),
  ];
  const [alice, ann, bob] = [a.mailbox('alice'), a.mailbox('ann'), b.mailbox('bob')];
  const paths = [fileWith(BYTES, undefined, alice.folder), fileWith('', 'empty', alice.folder)];
  await a.startRelay();
  await alice.has(
    'sent',
    alice.drop({ to: ['ann', 'bob', 'carol'], body: 'Here', attachments: ['data é.bin', paths[1]] }),
  );
  for (const path of paths) rmSync(path);
  await Promise.all([b.startRelay(), claude.host.startRelay()]);

  for (const box of [ann, bob]) {
    const [{ id, attachments }] = await box.receives(1);
    expect(attachments).toEqual([`attachments/${id}/data é.bin`, `attachments/${id}/empty`]);
    expect(
      attachments.map((path) =>
        readFileSync(box.path(path)).equals(path.endsWith('empty') ? Buffer.alloc(0) : BYTES),
      ),
    ).toEqual([true, true]);
  }
  expect(readFileSync(/Attached: (.*\.bin)/.exec((await claude.gets('Here')).text)[1]).equals(BYTES)).toBe(
    true,
  );
  await hubIsEmpty(team);
  await until(
    'the spool to be empty',
    () => readdirSync(join(a.home, 'attachments', team.name, 'outgoing')).length === 0,
  );
});

test('an attachment that is missing, too large, outside the folder or behind a link fails its message, and no other', async () => {
  const { alice, bob } = await world.team().pair();
  const secret = fileWith('secret', 'secret');
  symlinkSync(secret, alice.path('link'));
  symlinkSync(join(secret, '..'), alice.path('linked'));
  fileWith(Buffer.alloc(5_000_001), 'large', alice.folder);
  mkdirSync(alice.path('sub'));
  for (const folder of [alice.folder, alice.path('sub')]) fileWith('x', 'same', folder);
  const cases = [
    [['nothing'], 'is missing'],
    [['large'], 'limits.attachmentBytes'],
    [[secret], "outside the agent's folder"],
    [['../bob/x'], "outside the agent's folder"],
    [['link'], 'through a link'],
    [['linked/secret'], 'through a link'],
    [['sub'], 'only regular files'],
    [['same', 'sub/same'], 'two files of one name'],
  ].map(([attachments, reason]) => [alice.drop({ to: 'bob', body: 'bad', attachments }), reason]);
  alice.drop({ to: 'bob', body: 'good' });
  for (const [name, reason] of cases) expect(await alice.failure(name)).toContain(reason);
  expect(await bob.bodies(1)).toEqual(['good']);
});

test("a download holds up no other sender's mail, and starts again after a crash", async () => {
  const team = world.team();
  const [b, big, small] = [
    await team.host('b', ['bob']),
    await team.client('big'),
    await team.client('small'),
  ];
  const bob = b.mailbox('bob');
  const { id } = await big.send({ to: 'bob', body: 'large', attachments: [fileWith(BYTES)] });
  await big.send({ to: 'bob', body: 'behind it' });
  await b.reachNatsAt(
    (await startProxy(world, world.hub.addresses.nats, { bytesPerSecond: 150_000 })).address,
  );
  await b.startRelay();
  await until(
    'the download to begin',
    () => existsSync(bob.path('attachments', id)) && bob.list(`attachments/${id}`).length > 0,
  );
  await small.send({ to: 'bob', body: 'small' });
  expect(await bob.bodies(1)).toEqual(['small']);

  await b.relay.stop('SIGKILL');
  await b.reachNatsAt(world.hub.addresses.nats);
  await b.startRelay();
  expect(await bob.bodies(3)).toEqual(['small', 'large', 'behind it']);
  expect([
    bob.list(`attachments/${id}`),
    readFileSync(bob.path('attachments', id, 'data é.bin')).equals(BYTES),
  ]).toEqual([['data é.bin'], true]);
});

test('send --attach and recv carry a file through the gateway, and a damaged one is never saved', async () => {
  const team = world.team();
  const [env, folder, path] = [{ POSTRIDER_TOKEN: await team.token('ci') }, scratchFolder(), fileWith(BYTES)];
  const run = (...args) => world.home('cli').run(args, { env });
  expect(await run('send', 'ci', 'Here', '--attach', path)).toMatchObject({ code: 0, stderr: '' });
  const [saved] = JSON.parse((await run('recv', '--save-to', folder, '--json')).stdout).attachments;
  expect([saved.name, readFileSync(saved.path).equals(BYTES)]).toEqual(['data é.bin', true]);
  await hubIsEmpty(team);

  const ci = await team.client('ci');
  const progress = [];
  const message = { to: 'ci', body: '', attachments: [path], idempotencyKey: 'k' };
  const { id } = await ci.send(message, { onProgress: ({ bytes }) => progress.push(bytes) });
  expect([await ci.send(message), progress.length > 10, progress.at(-1)]).toMatchObject([
    { id, duplicate: true },
    true,
    BYTES.length,
  ]);
  const [attachment] = (await firstOf(ci.receive())).attachments;
  const target = scratchFolder();
  await expect(ci.download({ ...attachment, sha256: '0'.repeat(64) }, join(target, 'x'))).rejects.toThrow(
    'checksum',
  );
  expect(readdirSync(target)).toEqual([]);
  const refused = (attachments) =>
    ci.send({ to: 'ci', body: '', attachments }).catch((error) => error.message);
  expect(await refused([fileWith(Buffer.alloc(6_000_000))])).toContain('limits.attachmentBytes');
  expect(await refused([{ path, name: '../up' }])).toContain('no slash');
});

test("a task's attachments outlast its mail and a failed attempt, reach a runner, and leave the hub with its completion", async () => {
  const team = world.team();
  const lead = await team.client('lead');
  await lead.send({ to: 'tasks', body: 'Mailed', attachments: [fileWith('one', 'in.txt')] });
  await lead.tasks.create({ subject: 'Added', attachments: [fileWith('two', 'in.txt')] });
  await lead.tasks.fail(await lead.tasks.claim());
  const { state } = await storeOf(world, team);
  await until('the hub to hold no mail', async () => (await state('MAIL')).messages === 0, { everyMs: 50 });
  expect(
    await world.work(await team.token('ci'), [
      '--until-empty',
      'sh',
      '-c',
      'cat "$POSTRIDER_ATTACHMENTS/in.txt"',
    ]).ended,
  ).toMatchObject({ code: 0 });
  expect([(await lead.tasks.get(1)).result, (await lead.tasks.get(2)).result]).toEqual(['one', 'two']);
  await hubIsEmpty(team);
});

test("an upload that was cut off leaves the hub, and a task's attachment has no age limit", async () => {
  const own = await World.start({ limits: { mailKeep: '2s' } });
  onTestFinished(() => own.close());
  const team = own.team();
  const client = await team.client('lead');
  const { attachments } = await client.tasks.create({ subject: 'Later', attachments: [fileWith('kept')] });
  const { nats, state } = await storeOf(own, team);
  const { messages } = await state('OBJ_blobs');
  await nats.jetstream().publish('$O.blobs.C.unfinished', 'a chunk');
  await until('the chunk to go', async () => (await state('OBJ_blobs')).messages === messages, {
    everyMs: 50,
  });
  const path = join(scratchFolder(), 'saved');
  await client.download(attachments[0], path);
  const { config } = await (await nats.jetstreamManager()).streams.info('OBJ_blobs');
  expect([readFileSync(path, 'utf8'), config.max_age]).toEqual(['kept', 0]);
});

test("an upload for many recipients holds up no other sender's mail", async () => {
  const team = world.team();
  const crowd = numbered(70, 'agent');
  const [a, b] = [await team.host('a', ['alice', 'ann']), await team.host('b', ['bob'])];
  await team.host('c', crowd);
  await a.reachNatsAt(
    (await startProxy(world, world.hub.addresses.nats, { bytesUpPerSecond: 100_000 })).address,
  );
  await Promise.all([a.startRelay(), b.startRelay()]);
  const { state } = await storeOf(world, team);
  const alice = a.mailbox('alice');
  alice.drop({ to: crowd, body: 'large', attachments: [fileWith(BYTES, undefined, alice.folder)] });
  await until('the upload to begin', async () => (await state('OBJ_blobs')).bytes > 0, { everyMs: 50 });
  a.mailbox('ann').drop({ to: 'bob', body: 'small' });
  expect(await b.mailbox('bob').bodies(1)).toEqual(['small']);
  expect((await state('OBJ_blobs')).bytes).toBeLessThan(BYTES.length);
});

test('an upload that two tasks share stays until the second has ended', async () => {
  const team = world.team();
  const token = await team.token('ci');
  const [ci, raw, { manager }] = [
    world.client({ token }),
    rawClient(world, 'TaskService', token),
    await storeOf(world, team),
  ];
  const { attachments } = await ci.tasks.create({
    subject: 'First',
    attachments: [fileWith('shared', 'in.txt')],
  });
  await raw.call('CreateTask', { subject: 'Second', attachments });
  const holds = async () =>
    Object.keys((await manager.streams.info('PRESENCE', { subjects_filter: 'hold.>' })).state.subjects ?? {})
      .length;
  expect(await holds()).toBe(2);
  await ci.tasks.complete(await ci.tasks.claim());
  await until('the first to let go', async () => (await holds()) === 1);
  await ci.download(attachments[0], join(scratchFolder(), 'out.txt'));
  await ci.tasks.complete(await ci.tasks.claim());
  await until('the second to let go', async () => (await holds()) === 0);
});
