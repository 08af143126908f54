// Released relays, runners, commands and SDKs beside current ones, on the current hub.
import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { storeOf } from '../support/outside-nats.js';
import { collect, firstOf, until, untilTask } from '../support/wait.js';
import { clientOf, current, install, released, succeeds, teamOf } from './builds.js';
import { contentsOf, downloaded, inShort, large, takeWaiting, writeAttachment } from './contents.js';
import { RELEASES } from './releases.js';

const builds = await Promise.all(RELEASES.map(async (commit) => [commit, await released(commit)]));
const world = sharedWorld();
const SLOWLY = { everyMs: 100, timeoutMs: 60_000 };

async function folderAgent(team, name, build, flags = []) {
  const home = install(build, world.home(`${team.name}-${name}`));
  const host = await teamOf(world, team.name, { [`${name}-host`]: home }).host(`${name}-host`);
  await host.mount([name], { flags });
  const box = host.mailbox(name);
  return {
    ...{ name, box, home },
    start: () => home.startRelay(),
    send({ attached, ...message }) {
      const attachments = attached && [basename(writeAttachment(box.folder, attached))];
      return box.has('sent', box.drop({ ...message, attachments }));
    },
    mail: () => contentsOf(box),
    async answer(question, body) {
      const { id, from } = await box.finds((message) => message.body === question);
      box.drop({ to: from, replyTo: id, body });
    },
  };
}

async function tokenAgent(team, name, build) {
  const client = await clientOf(build, world, await team.token(name));
  const taken = [];
  return {
    ...{ name, client },
    start: () => undefined,
    send: ({ attached, ...message }) =>
      client.send({ ...message, attachments: attached && [writeAttachment(world.folder, attached)] }),
    async mail() {
      taken.push(...(await takeWaiting(client, world.folder)));
      return taken;
    },
    async answer(_question, body) {
      const message = await firstOf(client.receive());
      await client.respond(message.id, { body });
      await message.ack();
    },
  };
}

/** An agent with a folder and one with a token, on each build. */
async function membersOf(team, release, prefix = '') {
  const members = [];
  for (const [age, build] of Object.entries({ old: release, new: current })) {
    members.push(await folderAgent(team, `${prefix}${age}-folder`, build));
    members.push(await tokenAgent(team, `${prefix}${age}-token`, build));
  }
  return members;
}

const startAll = (members) => Promise.all(members.map((member) => member.start()));

/** Just those, once each, and in order from each sender. Each text starts with its sender's name. */
async function expectMail(member, wanted) {
  await until(`mail for ${member.name}`, async () => (await member.mail()).length >= wanted.length, SLOWLY);
  const bySender = (texts) =>
    texts.toSorted((one, other) => one.split(':')[0].localeCompare(other.split(':')[0]));
  expect(bySender(await member.mail()), member.name).toEqual(bySender(wanted));
}

/** The hub has let go of everything, and has failed nothing. */
async function expectSettled(team, { client }) {
  const { state } = await storeOf(world, team);
  await until('the mail to leave the hub', async () => (await state('MAIL')).messages === 0, SLOWLY);
  // A removed object leaves a short marker.
  await until('its blobs to leave', async () => (await state('OBJ_blobs')).bytes < 100_000, SLOWLY);
  const isEmpty = ({ unsent, undelivered }) => !unsent && !undelivered;
  await until('no backlog', async () => (await client.teamStatus()).agents.every(isEmpty), SLOWLY);
  expect((await client.teamStatus()).failures).toEqual([]);
}

describe.each(builds)('with members of release %s', { timeout: 180_000 }, (_, release) => {
  test('small mail, large mail and attachments pass from every member to every other', async () => {
    const team = world.team();
    const members = await membersOf(team, release);
    await startAll(members);
    const othersThan = (member) => members.filter((other) => other !== member);

    for (const sender of members) {
      const from = sender.name;
      for (const { name: to } of othersThan(sender)) {
        await sender.send({ to, body: `${from}: small` });
        await sender.send({ to, body: large(`${from}: for ${to}`) });
        await sender.send({ to, body: `${from}: see`, attached: `for ${to}` });
      }
    }

    const sentTo = ({ name: to }, { name: from }) => [
      `${from}: small`,
      `${from}: for ${to} (large)`,
      `${from}: see with for ${to} (large)`,
    ];
    const wantedBy = (member) => othersThan(member).flatMap((sender) => sentTo(member, sender));
    for (const member of members) await expectMail(member, wantedBy(member));
    await expectSettled(team, members.at(-1));
    for (const member of members) await expectMail(member, wantedBy(member));
  });

  test('a large broadcast waits whole for those who read it after the hub has tidied the other copies', async () => {
    const team = world.team();
    const [early, late] = [await membersOf(team, release), await membersOf(team, release, 'late-')];
    await startAll(early);
    // A relay sends to "*" as it knows the team, and those that are late have been in it since before it started.
    for (const { name, send } of early)
      await send({ to: '*', body: large(`${name}: all`), attached: 'a file' });
    const wantedBy = (member) =>
      early.flatMap((sender) => (sender === member ? [] : `${sender.name}: all (large) with a file (large)`));
    const { manager } = await storeOf(world, team);
    async function isTidiedFor({ name }) {
      const { state } = await manager.streams.info('MAIL', { subjects_filter: `mail.${name}.>` });
      return Object.keys(state.subjects ?? {}).length === 0;
    }

    for (const member of early) await expectMail(member, wantedBy(member));
    for (const member of early) await until('its copies to go', () => isTidiedFor(member), SLOWLY);
    // Without their senders, nothing could send a lost body again.
    for (const { home } of early) await home?.relay.stop();
    for (const member of late) {
      await member.start();
      await expectMail(member, wantedBy(member));
      await until('its copies to go', () => isTidiedFor(member), SLOWLY);
    }

    await startAll(early);
    await expectSettled(team, early.at(-1));
    for (const member of [...early, ...late]) await expectMail(member, wantedBy(member));
  });

  test('each build asks, and gets a small and a large answer from each kind of member', async () => {
    const team = world.team();
    const members = await membersOf(team, release);
    await startAll(members);
    const askers = [
      await tokenAgent(team, 'old-asker', release),
      await tokenAgent(team, 'new-asker', current),
    ];

    for (const { name, client } of askers) {
      for (const member of members) {
        for (const body of [`${member.name} says yes`, large(`${member.name} explains`)]) {
          const question = `${name} wants ${body.length} characters`;
          const [answer] = await Promise.all([
            client.ask({ to: member.name, body: question }, { waitMs: 60_000 }),
            member.answer(question, body),
          ]);
          expect([answer.from, inShort(answer.body)]).toEqual([member.name, inShort(body)]);
        }
      }
    }

    for (const asker of askers) expect(await asker.mail()).toEqual([]);
    expect((await askers[0].client.teamStatus()).failures).toEqual([]);
  });

  test('the released runner, pool and SDK each finish tasks that the other build has added', async () => {
    const team = world.team();
    const [lead, worker] = [
      await tokenAgent(team, 'lead', current),
      await tokenAgent(team, 'worker', release),
    ];
    const { tasks, queues } = lead.client;
    await Promise.all([queues.add('pool'), worker.client.queues.add('sdk')]);
    const dev = await folderAgent(team, 'dev', release, ['--serve', 'dev=pool']);
    await dev.start();

    const attachments = [writeAttachment(world.folder, 'input')];
    await tasks.create({ subject: 'Reads its file', attachments });
    await tasks.create({ subject: 'Asks', blockedBy: [1] });
    await tasks.create({ subject: 'Fails', maxAttempts: 1 });
    const script = `case $POSTRIDER_TASK_ID in
      1) head -n 1 "$POSTRIDER_ATTACHMENTS"/* ;;
      2) "$0" "$1" ask lead Which? 2>/dev/null ;;
      *) exit 7 ;;
    esac`;
    const runner = install(release, world.home(`${team.name}-runner`));
    const working = runner.run(
      ['work', '--json', '--until-empty', 'sh', '-c', script, process.execPath, release.main],
      {
        env: { POSTRIDER_TOKEN: await team.token('ci') },
      },
    );
    await lead.answer('Which?', 'That one');
    expect(JSON.parse((await working).stdout)).toMatchObject({ completed: 2, failedTasks: [3] });

    const { id } = await lead.client.send({ to: 'pool', body: 'By mail' });
    const handed = await dev.box.finds(({ task }) => task);
    dev.box.drop({ to: 'pool', replyTo: handed.id, body: 'Done in the pool' });
    expect(await firstOf(lead.client.receive())).toMatchObject({ body: 'Done in the pool', replyTo: id });

    await tasks.create({ subject: 'Claimed', queue: 'sdk', attachments });
    const claimed = await worker.client.tasks.claim({ queue: 'sdk', waitMs: 30_000, ttlMs: 600_000 });
    expect(await downloaded(worker.client, claimed, world.folder)).toBe('Claimed with input (large)');
    await worker.client.tasks.renew(claimed);
    await worker.client.tasks.complete(claimed, { result: 'Done by the SDK' });
    await untilTask(tasks, 4, { status: 'completed' });

    expect(await collect(worker.client.tasks.list())).toMatchObject([
      { status: 'completed', fence: 1, result: 'input\n' },
      { status: 'completed', fence: 1, result: 'That one\n' },
      { status: 'failed', fence: 1, exitCode: 7 },
      { status: 'completed', fence: 1, result: 'Done in the pool' },
      { status: 'completed', fence: 1, result: 'Done by the SDK' },
    ]);
  });

  test('the released command line sends, receives and looks, and gets the errors that it knows', async () => {
    const team = world.team();
    const [dev, lead] = [await folderAgent(team, 'dev', release), await tokenAgent(team, 'lead', current)];
    await dev.start();
    const shell = install(release, world.home(`${team.name}-shell`));
    shell.env.POSTRIDER_TOKEN = await team.token('me');
    const json = async (...args) => JSON.parse(await succeeds(shell, [...args, '--json']));
    const attached = writeAttachment(world.folder, 'the log');

    const id = await succeeds(shell, ['send', 'dev', '--attach', attached, '--wait', 'delivered'], {
      input: large('me: read this'),
    });
    expect(dev.mail()).toEqual(['me: read this (large) with the log (large)']);
    await lead.send({ to: 'me', body: large('lead: and this'), attached: 'the plan' });
    const { body, attachments } = await json('recv', '--save-to', join(shell.root, 'saved'));
    expect([body, readFileSync(attachments[0].path, 'utf8')].map(inShort)).toEqual([
      'lead: and this (large)',
      'the plan (large)',
    ]);
    expect((await json('trace', id)).events.map(({ type }) => type)).toContain('mail.delivered');
    expect(await json('status')).toMatchObject({
      healthy: true,
      hosts: expect.arrayContaining([expect.objectContaining({ name: 'dev-host', online: true })]),
    });
    expect(JSON.parse(await succeeds(dev.home, ['doctor', '--json'])).healthy).toBe(true);

    await succeeds(shell, ['task', 'add', 'One']);
    const codeOf = async (...args) => (await shell.run(args)).code;
    expect({
      noMail: await codeOf('recv'),
      unknownName: await codeOf('send', 'nobody', 'Hello'),
      staleLease: await codeOf('task', 'done', '1', '--lease', 'stale'),
      anotherAgent: await codeOf('send', 'dev', 'Hello', '--from', 'lead'),
    }).toEqual({ noMail: 3, unknownName: 2, staleLease: 4, anotherAgent: 5 });
    await succeeds(dev.home, ['unmount', join(dev.home.root, team.name)]);
    expect((await lead.client.agents()).map(({ name }) => name)).not.toContain('dev');
  });
});
