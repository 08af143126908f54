// State for a release to leave in mid-flight. But for the last, each function leaves some, and returns the check of it.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect } from 'vitest';
import { collect, until, untilTask } from '../support/wait.js';
import { clientOf, current, install, succeeds } from './builds.js';
import { contentsOf, downloaded, large, takeWaiting, writeAttachment } from './contents.js';

const LONG_LEASE_MS = 600_000;

export async function mailAtTheGateway({ world, team, release }) {
  const [writerToken, readerToken] = [await team.token('writer'), await team.token('reader')];
  const writer = await clientOf(release, world, writerToken);
  await writer.send({ to: 'reader', body: 'acknowledged' });
  expect(await takeWaiting(await clientOf(release, world, readerToken), world.folder)).toEqual([
    'acknowledged',
  ]);
  const keyed = { to: 'reader', body: 'under a key', idempotencyKey: 'once' };
  const { id } = await writer.send(keyed);
  await writer.send({ to: 'reader', body: large('waiting') });
  await writer.send({ to: 'reader', body: 'see', attachments: [writeAttachment(world.folder, 'a file')] });
  writer.close();

  return async () => {
    const [again, reader] = [
      await clientOf(current, world, writerToken),
      await clientOf(current, world, readerToken),
    ];
    expect(await again.send(keyed)).toMatchObject({ id, duplicate: true });
    expect(await takeWaiting(reader, world.folder)).toEqual([
      'under a key',
      'waiting (large)',
      'see with a file (large)',
    ]);
    expect((await again.status(id)).deliveries).toMatchObject([{ to: 'reader', state: 'done' }]);
    expect(await takeWaiting(reader, world.folder)).toEqual([]);
  };
}

export async function tasksAndLeases({ world, team, release }) {
  const token = await team.token('planner');
  const { tasks, queues } = await clientOf(release, world, token);
  const queue = 'plans';
  await queues.add(queue);
  await tasks.create({ queue, subject: 'Finished' });
  await tasks.complete(await tasks.claim({ queue }), { result: 'before' });
  await tasks.create({ queue, subject: 'Leased' });
  const leased = await tasks.claim({ queue, ttlMs: LONG_LEASE_MS });
  const attachments = [writeAttachment(world.folder, 'input')];
  const keyed = { queue, subject: 'Blocked', blockedBy: [leased.id], idempotencyKey: 'once' };
  const blocked = await tasks.create({ ...keyed, attachments });
  const deleted = await tasks.create({ queue, subject: 'Deleted' });
  await tasks.delete(deleted.id);
  const before = await collect(tasks.list({ queue }));

  return async () => {
    const client = await clientOf(current, world, token);
    expect(await collect(client.tasks.list({ queue }))).toMatchObject(before);
    expect(await client.tasks.create({ ...keyed, attachments })).toMatchObject({ id: blocked.id });
    expect(await client.tasks.claim({ queue })).toBeUndefined();
    await client.tasks.renew(leased);
    expect(await client.tasks.complete(leased, { result: 'after' })).toMatchObject({ fence: 1, attempts: 1 });
    const next = await client.tasks.claim({ queue, waitMs: 30_000 });
    expect(await downloaded(client, next, world.folder)).toBe('Blocked with input (large)');
    await client.tasks.complete(next);
    expect((await client.tasks.create({ queue, subject: 'New' })).id).toBeGreaterThan(deleted.id);
  };
}

/** The released `ask` goes on waiting throughout, and its task with it. */
export async function openQuestion({ world, team, release }) {
  const [askerToken, expertToken] = [await team.token('asker'), await team.token('expert')];
  const { tasks, queues } = await clientOf(release, world, askerToken);
  await queues.add('asking');
  await tasks.create({ queue: 'asking', subject: 'Needs an answer' });
  const task = await tasks.claim({ queue: 'asking', ttlMs: LONG_LEASE_MS });
  const shell = install(release, world.home('asker'));
  shell.configure({ client: { timeout: '5m' } });
  const asking = shell.spawn(['ask', 'expert', 'Which?'], { env: { POSTRIDER_TOKEN: askerToken } });
  await asking.logged(/Waiting for expert/);

  return async () => {
    const expert = await clientOf(current, world, expertToken);
    expect(await expert.tasks.get(task.id)).toMatchObject({
      status: 'waiting',
      questions: [{ body: 'Which?' }],
    });
    expect(await takeWaiting(expert, world.folder)).toEqual(['Which?']);
    await expert.respond(task.id, { body: 'That one' });
    await until('the answer', () => asking.stdout || asking.hasEnded);
    expect(asking.stdout).toBe('That one\n');
    await untilTask(expert.tasks, task.id, { status: 'in_progress', fence: 1 });
    await tasks.complete(task);
  };
}

/** The released runner's command runs throughout. */
export async function runningCommand({ world, team, release }) {
  const token = await team.token('ci');
  const { tasks } = await clientOf(release, world, token);
  const { id } = await tasks.create({ subject: 'Long' });
  const [starts, goOn] = [join(world.folder, 'starts'), join(world.folder, 'go-on')];
  const script = 'echo started >>"$0"; until [ -e "$1" ]; do sleep 0.2; done; echo finished';
  install(release, world.home('runner')).spawn(['work', '--ttl', '10m', 'sh', '-c', script, starts, goOn], {
    env: { POSTRIDER_TOKEN: token },
  });
  await until('the command to start', () => existsSync(starts));

  return async () => {
    writeFileSync(goOn, '');
    expect(await untilTask(tasks, id, { status: 'completed' })).toMatchObject({
      fence: 1,
      result: 'finished\n',
    });
    expect(readFileSync(starts, 'utf8')).toBe('started\n');
  };
}

export async function invitationsAndTokens({ world, team, release }) {
  const [forOld, forNew, used] = [
    await team.invite('old'),
    await team.invite('new'),
    await team.invite('used'),
  ];
  await succeeds(install(release, world.home('used')), ['join', used]);
  const [revoked, limited] = [await team.token('revoked'), await team.token('limited', '--only', 'claim')];
  await succeeds(world.hub, ['revoke', 'revoked', '--team', team.name]);

  return async () => {
    await succeeds(install(release, world.home('old')), ['join', forOld]);
    await succeeds(install(current, world.home('new')), ['join', forNew]);
    expect((await install(current, world.home('late')).run(['join', used])).code).toBe(5);
    const sendWith = async (token) =>
      (await clientOf(current, world, token)).send({ to: 'limited', body: 'Hello' });
    await expect(sendWith(revoked)).rejects.toMatchObject({ code: 'unauthenticated' });
    await expect(sendWith(limited)).rejects.toMatchObject({ code: 'denied' });
  };
}

/** `host` is in the team, and its relay runs. */
export async function poolsTask({ world, team, release }, host) {
  const token = await team.token('owner');
  const owner = await clientOf(release, world, token);
  await owner.queues.add('pool');
  await host.mount(['dev'], { flags: ['--serve', 'dev=pool'] });
  const dev = host.mailbox('dev');
  const { id } = await owner.send({ to: 'pool', body: 'Fix it' });
  const handed = await dev.finds(({ task }) => task);
  dev.move(handed, 'new', 'in_process');

  return async () => {
    await dev.has('sent', dev.drop({ to: 'pool', replyTo: handed.id, body: 'Fixed' }));
    const client = await clientOf(current, world, token);
    const finished = await untilTask(client.tasks, handed.task.id, { status: 'completed' });
    expect(finished).toMatchObject({ fence: 1, result: 'Fixed' });
    const waiting = () => collect(client.receive({ follow: false }));
    await until('the result', async () => (await waiting()).length > 0, { everyMs: 100 });
    expect(await waiting()).toMatchObject([{ body: 'Fixed', replyTo: id }]);
    expect(dev.inbox()).toEqual([]);
  };
}

/** A pair like those of test/crash-points/agents.js, whose every message has a large body and an attachment. */
export async function plainWithFiles(team) {
  const [from, to] = [await team.host('a', ['alice']), await team.host('b', ['bob'])];
  const [alice, bob, names] = [from.mailbox('alice'), to.mailbox('bob'), []];
  const waiting = () =>
    contentsOf(bob).map((text) => text.replace(/^(.*) \(large\) with \1 \(large\)$/, '$1'));
  return {
    ...{ from, to, waiting },
    send(label) {
      const attachments = [basename(writeAttachment(alice.folder, label))];
      names.push(alice.drop({ to: 'bob', body: large(label), attachments }));
    },
    consume() {
      const taken = waiting();
      for (const name of bob.list('inbox/new')) bob.consume(name);
      return taken;
    },
    isFiled: () => String(alice.list('sent')) === String(names) && alice.list('failed').length === 0,
  };
}
