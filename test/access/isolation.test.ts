// Every test here acts with a host's real credential, through a client that has none of our code.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { complaintAbout, connectAsHost, publishAs, storeOf } from '../support/outside-nats.js';
import { collect, firstOf, until } from '../support/wait.js';

const world = sharedWorld();

const api = async (nats, subject, body) =>
  (await nats.request(`$JS.API.${subject}`, JSON.stringify(body))).json();
const addReader = (nats, config) =>
  api(nats, 'CONSUMER.CREATE.MAIL', { stream_name: 'MAIL', config: { ack_policy: 'none', ...config } });

test("another team's mail, board and blobs are out of a host's reach, though the names are the same", async () => {
  const [red, blue] = [world.team(), world.team()];
  const [insider, outsider] = [await red.host('a', ['alice']), await blue.host('a', ['alice'])];
  const [lead, ci] = [await red.client('lead'), await red.client('ci')];
  const file = join(world.folder, 'secret.txt');
  writeFileSync(file, 'for red only');
  await lead.send({ to: 'ci', body: 'for red only', attachments: [file] });
  await lead.tasks.create({ subject: 'for red only' });
  const [inside, outside] = [await connectAsHost(world, insider), await connectAsHost(world, outsider)];

  const sees = async (nats) => ({
    mail: 'message' in (await api(nats, 'STREAM.MSG.GET.MAIL', { last_by_subj: 'mail.>' })),
    blobs: 'message' in (await api(nats, 'STREAM.MSG.GET.OBJ_blobs', { last_by_subj: '$O.>' })),
    waiting: (await addReader(nats, {})).num_pending,
  });
  expect(await sees(inside)).toEqual({ mail: true, blobs: true, waiting: 1 });
  expect(await sees(outside)).toEqual({ mail: false, blobs: false, waiting: 0 });
  expect(await complaintAbout(outside, '$JS.API.STREAM.MSG.GET.KV_board')).toMatchObject({
    operation: 'publish',
  });
  await api(outside, 'STREAM.PURGE.OBJ_blobs', {});
  await publishAs(outside, outsider, { to: 'ci', from: 'alice', content: { body: 'from blue' } });

  const messages = await collect(ci.receive({ follow: false }));
  expect(messages).toMatchObject([{ body: 'for red only' }]);
  const [[attachment], copy] = [messages[0].attachments, join(world.folder, 'copy.txt')];
  const asOutsider = world.client({ token: outsider.token });
  expect(await collect(asOutsider.tasks.list())).toEqual([]);
  await expect(asOutsider.download(attachment, copy)).rejects.toMatchObject({ code: 'not_found' });
  await ci.download(attachment, copy);
  expect(readFileSync(copy, 'utf8')).toBe('for red only');
});

test('a reply subject lets a host write, purge or delete nothing of the board, the roster or the receipts', async () => {
  const team = world.team();
  const host = await team.host('m');
  const lead = await team.client('lead');
  await team.token('ci');
  await lead.tasks.create({ subject: 'kept' });
  await lead.send({ to: 'ci', body: 'kept', idempotencyKey: 'once' });
  const [nats, { state }] = [await connectAsHost(world, host), await storeOf(world, team)];
  const streams = ['KV_board', 'ROSTER', 'RECEIPTS', 'MAIL'];
  const snapshot = () =>
    Promise.all(
      streams.map((name) => state(name).then(({ messages, last_seq }) => [name, messages, last_seq])),
    );
  const before = await snapshot();

  const commands = streams.flatMap((name) =>
    ['PURGE', 'DELETE'].map((verb) => `$JS.API.STREAM.${verb}.${name}`),
  );
  const targets = ['$KV.board.task.1', 'roster', 'sendkey.x', 'request.x', 'reply.x.-', ...commands];
  await addReader(nats, { name: 'empty', filter_subject: 'mail.nobody.*.*' });
  // The server lets a host answer once on whatever subject a request to it names.
  const answering = nats.subscribe('handover.m', { callback: (_error, request) => request.respond('{}') });
  const replies = [...targets, ...targets.map((subject) => `hub.${subject}`)];
  for (const reply of replies) {
    nats.publish('$JS.API.STREAM.MSG.GET.MAIL', '{"seq":1}', { reply });
    nats.publish('activity.m-cli.m', '{}', { reply });
    nats.publish('$JS.API.CONSUMER.MSG.NEXT.MAIL.empty', '{"batch":1,"no_wait":true}', { reply });
    nats.publish('handover.m', '', { reply });
  }
  await until('every answer', () => answering.getProcessed() === replies.length);
  // Each of these queues behind the requests of its kind.
  await nats.request('activity.m-cli.m', '{}');
  await nats
    .request('$JS.API.CONSUMER.MSG.NEXT.MAIL.empty', '{"batch":1,"no_wait":true}')
    .catch(() => undefined);
  await api(nats, 'STREAM.MSG.GET.MAIL', { seq: 1 });
  expect(await lead.tasks.get(1)).toMatchObject({ subject: 'kept' });
  expect(await snapshot()).toEqual(before);
});

test('a reader that pushes over the roster is removed, and the roster put back', async () => {
  const team = world.team();
  const host = await team.host('m');
  const lead = await team.client('lead');
  await lead.send({ to: 'lead', body: 'to be pushed' });
  await lead.tasks.create({ subject: 'kept' });
  const [nats, { readers, state }] = [await connectAsHost(world, host), await storeOf(world, team)];
  await addReader(nats, { deliver_subject: '$KV.board.task.1' });
  await addReader(nats, { deliver_subject: '$JS.API.STREAM.PURGE.KV_board' });
  await addReader(nats, { deliver_subject: 'roster', idle_heartbeat: 2e8 });
  await until('the readers to go', async () => (await readers()).length === 0);
  expect(await lead.queues.list()).toMatchObject([{ name: 'tasks', pending: 1 }]);
  expect(await state('KV_board')).toMatchObject({ messages: 1, last_seq: 1 });
});

test('mail and receipts that a host slips in under another name, or repeats, change nothing', async () => {
  const { team, a, alice, bob } = await world.team().pair();
  const host = await team.host('m');
  const [nats, { state }] = [await connectAsHost(world, host), await storeOf(world, team)];
  const ci = await team.client('ci');
  await alice.has('sent', alice.drop({ to: ['ci', 'bob'], body: 'once' }));
  const { id } = await firstOf(ci.receive());
  const [group] = id.split('-');
  const [{ last_seq: before }, server] = [await state('MAIL'), world.hub.serverPid()];

  nats.subscribe('handover.m', { callback: (_error, request) => request.respond(request.data) });
  const failed = JSON.stringify({
    version: 1,
    receipts: [{ id, from: 'alice', state: 'failed', at: new Date() }],
  });
  nats.publish('handover.m', failed, { reply: `hub.receipt.a.${group}.ci.@gateway` });
  for (const to of ['ci', 'bob']) {
    const { message } = await api(nats, 'STREAM.MSG.GET.MAIL', { last_by_subj: 'mail.ci.a.*' });
    nats.publish('handover.m', Buffer.from(message.data, 'base64'), { reply: `hub.mail.${to}.a.${group}` });
  }
  const crossings = [
    `mail.ci.a.${group}`,
    `receipt.a.${group}.ci.a`,
    'activity.alice.a',
    '$O.blobs.C.x',
    '$JS.API.CONSUMER.DELETE.MAIL.x',
  ];
  for (const [index, subject] of crossings.entries()) {
    await addReader(nats, { name: `again${index}`, filter_subject: 'mail.ci.a.*' });
    nats.publish(`$JS.API.CONSUMER.MSG.NEXT.MAIL.again${index}`, '1', { reply: `hub.${subject}` });
  }
  await until('them to be stored', async () => (await state('MAIL')).last_seq >= before + 2);

  await alice.has('sent', alice.drop({ to: ['ci', 'bob'], body: 'last' }));
  expect(await bob.bodies(2)).toEqual(['once', 'last']);
  expect(await collect(ci.receive({ follow: false }))).toMatchObject([{ body: 'once' }, { body: 'last' }]);
  const { deliveries } = await world.client({ token: a.token }).status(id);
  expect(deliveries).toContainEqual(expect.objectContaining({ to: 'ci', state: 'stored' }));
  expect(world.hub.serverPid()).toBe(server);
});

test("a Msg-Id that one host has used drops none of another's mail, since Postrider sets none", async () => {
  const team = world.team();
  const [a, host] = [await team.host('a', ['alice']), await team.host('m')];
  const [ci, { nats: observer }] = [await team.client('ci'), await storeOf(world, team)];
  const used = [];
  for (const subject of ['mail.*.a.*', 'mail.*.@gateway.*', 'receipt.>', '$KV.>'])
    observer.subscribe(subject, {
      callback: (_error, record) => used.push(record.headers?.get('Nats-Msg-Id') ?? ''),
    });
  await observer.flush();
  await publishAs(await connectAsHost(world, host), host, {
    to: 'ci',
    from: 'm-cli',
    content: { body: 'first' },
    msgID: 'key',
  });
  await ci.send({ to: 'alice', body: 'second', idempotencyKey: 'key' });
  await ci.tasks.create({ subject: 'third', idempotencyKey: 'key' });
  await a.startRelay();
  a.mailbox('alice').drop({ to: 'ci', body: 'fourth' });
  expect(await a.mailbox('alice').bodies(1)).toEqual(['second']);
  await until('two messages, a task and a receipt', () => used.length >= 4);
  expect(new Set(used)).toEqual(new Set(['']));
});
