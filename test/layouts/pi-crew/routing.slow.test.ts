import { cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { sharedWorld } from '../../support/hooks.js';
import { CrewRun } from '../../support/pi-crew.js';
import {
  bodiesIn,
  crewIn,
  outcomeOf,
  gets,
  mirrorOf,
  OTHER,
  TASKS,
  WORKER,
} from '../../support/pi-crew-team.js';
import { firstOf, until } from '../../support/wait.js';

const world = sharedWorld();

test('a run that began and ended while the leader was away reaches a host that joined meanwhile, as ended', async () => {
  const { team, hosts, start } = await crewIn(world);
  const ci = await team.client('ci');
  const earlier = start('real');
  earlier.send('leader', 'ci', 'the mount has been read');
  await firstOf(ci.receive());
  earlier.finish();
  await hosts[0].relay.stop();
  const host = await team.host('late');
  await host.mount([WORKER], { layout: 'pi-crew' });
  const run = start('real');
  run.send('leader', WORKER, 'brief');
  run.finish();
  await Promise.all([hosts[0].startRelay(), host.startRelay()]);
  await gets(run.at(host.root), WORKER, 'brief');
  expect((await outcomeOf(ci, { to: WORKER, body: 'anybody?' })).reason).toContain(`${run.id} (ended)`);
});

test('a real run stays real, whatever its half-made mailbox, a stray line or an old wait suggests', async () => {
  const { team, hosts } = await crewIn(world, [WORKER]);
  const ci = await team.client('ci');
  const run = new CrewRun(hosts[0].root);
  run.append('mailbox/inbox.jsonl', '');
  const worker = await mirrorOf(run.start(TASKS), hosts[1]);
  run.send('leader', 'api', 'makes delivery.json');
  run.setTask(OTHER, { status: 'completed' });
  await until('the state', () => worker.task(OTHER).status === 'completed');
  await outcomeOf(ci, { to: WORKER, kind: 'steer', body: 'one' });
  const described = new CrewRun(run.root, { id: run.id, dialect: 'described' });
  described.send('leader', WORKER, 'stray');
  await gets(described.at(worker.root), WORKER, 'stray');
  await outcomeOf(ci, { to: WORKER, kind: 'steer', body: 'two' });
  expect(worker.steersOf(WORKER)).toEqual(['one', 'two']);

  run.setTask(WORKER, { status: 'waiting' });
  await ci.respond((await firstOf(ci.receive())).id, { body: 'readable' });
  await gets(worker, WORKER, 'readable');
});

test('a run that cannot be read holds up no other, and goes on once it is mended', async () => {
  const { hosts, start } = await crewIn(world, [WORKER]);
  const [broken, run] = [start('described'), start('real')];
  mkdirSync(broken.path('mailbox/delivery.json'));
  broken.send('leader', WORKER, 'held');
  await hosts[0].relay.logged(/It is a folder/);
  await gets(run.at(hosts[1].root), WORKER, run.send('leader', WORKER, 'free').body);
  rmSync(broken.path('mailbox/delivery.json'), { recursive: true });
  await gets(broken.at(hosts[1].root), WORKER, 'held');
  expect(hosts[0].relay.stderr.match(/It is a folder/g)).toHaveLength(1);
  expect(hosts[0].relay.stderr).toContain(broken.id);
});

test('a response that names no task of the run is ordinary mail', async () => {
  const { hosts, start } = await crewIn(world, [WORKER], [OTHER]);
  const run = start('real');
  (await mirrorOf(run, hosts[1])).send(WORKER, 'api', 'to nobody', { kind: 'response' });
  await gets(run, 'api', 'to nobody');

  const bare = new CrewRun(hosts[0].root);
  const worker = bare.at(hosts[1].root);
  await gets(worker, WORKER, bare.send('leader', WORKER, 'no manifest').body);
  worker.send(WORKER, OTHER, 'no tasks', { kind: 'response', questionId: 'q' });
  await gets(bare.at(hosts[2].root), OTHER, 'no tasks');
});

test("an answer that goes straight to its task's host finds its run and its wait, and is held if it is ahead of the leader's word", async () => {
  const { team, hosts, start } = await crewIn(world, [WORKER]);
  const human = await team.client('human');
  const [run] = [start('real'), start('real')];
  const worker = await mirrorOf(run, hosts[1]);
  const first = run.ask(WORKER, 'Which?');
  const { id: replyTo } = await firstOf(human.receive());
  await gets(worker, WORKER, run.send('leader', WORKER, 'behind the question').body);
  await until('the wait', () => worker.task(WORKER).waiting);
  await outcomeOf(human, { to: WORKER, kind: 'response', body: 'This', replyTo });
  expect((await gets(worker, WORKER, 'This')).questionId).toBe(first);

  await hosts[0].relay.stop();
  const questionId = run.ask(WORKER, 'And now?');
  const data = { runId: run.id, questionId };
  await human.send({ to: WORKER, kind: 'response', body: 'That', data });
  await hosts[1].relay.logged(/another question","msg":"Mail must wait/);
});

test('a task and the leader move between hosts, and no file gets a line twice', async () => {
  const { team, hosts, start } = await crewIn(world, [WORKER], [OTHER]);
  const run = start('real');
  const [old, heir] = [await mirrorOf(run, hosts[1]), await mirrorOf(run, hosts[2])];
  await gets(old, WORKER, run.send('leader', WORKER, 'before').body);
  heir.send(WORKER, 'leader', 'too early');
  await hosts[2].relay.logged(/does not live in this mount/);
  await hosts[2].mount([WORKER], { layout: 'pi-crew', takeover: true });
  await gets(run, 'leader', 'too early');
  const after = run.send('leader', WORKER, 'after');
  await gets(heir, WORKER, 'after');

  const ci = await team.client('ci');
  const read = run.send('leader', 'ci', 'read');
  await (await firstOf(ci.receive())).ack();
  await until('the status', () => run.statusOf(read.id) === 'acknowledged');

  const next = await team.host('next');
  await hosts[0].relay.stop();
  const moved = run.at(next.root);
  cpSync(run.stateRoot, moved.stateRoot, { recursive: true });
  await next.mount(['leader'], { layout: 'pi-crew', takeover: true });
  await next.startRelay();
  await gets(heir, WORKER, moved.send('leader', WORKER, 'from the new leader').body);
  moved.send('leader', 'ci', 'unread');
  expect((await firstOf(ci.receive())).body).toBe('unread');
  heir.setStatus(after.id, 'acknowledged');
  await until('the status', () => moved.statusOf(after.id) === 'acknowledged');
  await gets(moved, 'leader', heir.send(WORKER, 'leader', 'to the new leader').body);
  expect(bodiesIn(moved, 'mailbox/outbox.jsonl')).toEqual(['too early', 'to the new leader']);
  // The new leader cannot know that the task's former host has had "before".
  expect(bodiesIn(heir, 'mailbox/inbox.jsonl')).toEqual(['after', 'before', 'from the new leader']);
});

test('a line that both hosts had from the start is not doubled, and its status comes back', async () => {
  const { team, hosts, start } = await crewIn(world, [WORKER]);
  const ci = await team.client('ci');
  const run = start('real');
  const worker = await mirrorOf(run, hosts[1]);
  const line = worker.send('leader', WORKER, 'copied', { direction: 'inbox' });
  worker.send(WORKER, 'ci', 'that has been seen');
  await firstOf(ci.receive());
  writeFileSync(run.path('mailbox/inbox.jsonl'), `${JSON.stringify(line)}\n`);
  await gets(worker, WORKER, run.send('leader', WORKER, 'next').body);
  worker.setStatus(line.id, 'acknowledged');
  await until('the status', () => run.statusOf(line.id) === 'acknowledged');
  expect(bodiesIn(worker, 'mailbox/inbox.jsonl')).toEqual(['copied', 'next']);
});
