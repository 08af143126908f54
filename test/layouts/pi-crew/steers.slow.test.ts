// A steer reaches a running worker or is refused, and lines that nobody acknowledges are no problem.
import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { sharedWorld } from '../../support/hooks.js';
import { crewIn, outcomeOf, gets, LOCAL, mirrorOf, OTHER, WORKER } from '../../support/pi-crew-team.js';
import { collect, until } from '../../support/wait.js';

const world = sharedWorld();
/** The notices that have come back so far, once there is one about each of these messages. */
function noticesAbout(client, ids) {
  return until(
    'the notices',
    async () => {
      const notices = await collect(client.receive({ follow: false }));
      const bodies = new Map(notices.map(({ replyTo, body }) => [replyTo, body]));
      return ids.every((id) => bodies.has(id)) && bodies;
    },
    { everyMs: 250 },
  );
}

test("a steer to a task that is mounted elsewhere also reaches the worker on the leader's host, once", async () => {
  const { team, hosts, start } = await crewIn(world, [WORKER]);
  const ci = await team.client('ci');
  const [run, inProcess] = [start('real'), start('real', { runtimeResolution: { kind: 'live-session' } })];
  const [mirror] = [await mirrorOf(run, hosts[1]), await mirrorOf(inProcess, hosts[1])];
  const steer = (body, { id: runId } = run) =>
    outcomeOf(ci, { to: WORKER, kind: 'steer', body, data: { runId } });
  await steer('from outside');
  await until('the steer', () => run.steersOf(WORKER).length > 0);
  run.steer(WORKER, 'from the leader');
  await until("the leader's steer", () => mirror.steersOf(WORKER).length > 1);
  await hosts[1].relay.stop('SIGKILL');
  await hosts[1].startRelay();
  await steer('last');
  await steer('in process', inProcess);
  const controls = () => inProcess.lines(`agents/${WORKER}/live-control.jsonl`);
  await until('the last ones', () => run.steersOf(WORKER).includes('last') && controls().length > 0);
  for (const place of [run, mirror])
    expect(place.steersOf(WORKER)).toEqual(['from outside', 'from the leader', 'last']);
  expect(controls()).toMatchObject([{ operation: 'steer', message: 'in process' }]);
});

test('a steer that no worker would read is refused, even if only the leader knows that yet', async () => {
  const { team, hosts, start } = await crewIn(world, [WORKER], [OTHER]);
  await hosts[0].mount([LOCAL], { layout: 'pi-crew' });
  const [ci, run] = [await team.client('ci'), start('real')];
  const mirror = await mirrorOf(run, hosts[1]);
  run.setTask(LOCAL, { status: 'queued' });
  run.setTask(WORKER, { status: 'completed' });
  await until('the state', () => mirror.task(WORKER).status === 'completed');
  const send = (to, kind) => outcomeOf(ci, { to, kind, body: kind, data: { runId: run.id } });
  for (const kind of ['steer', 'nudge', 'follow_up'])
    expect((await send(WORKER, kind)).reason).toContain(`task ${WORKER} of run ${run.id} is completed`);
  expect((await send(LOCAL, 'steer')).reason).toContain('is queued');
  expect((await send(WORKER, 'message')).state).toBe('delivered');

  await mirrorOf(run, hosts[2]);
  await hosts[0].relay.stop();
  run.finish();
  const { id } = await send(OTHER, 'steer');
  await hosts[0].startRelay();
  expect((await noticesAbout(ci, [id])).get(id)).toContain(`run ${run.id} has ended`);
  expect([run.steersOf(OTHER), run.steersOf(LOCAL), mirror.steersOf(WORKER)]).toEqual([[], [], []]);
});

test('lines count as unread only where somebody would acknowledge them, and are lost with a live run', async () => {
  const { team, hosts, start } = await crewIn(world, [WORKER]);
  const ci = await team.client('ci');
  const runs = [start('real'), start('described'), start('described')];
  const ids = [];
  for (const run of runs) {
    await mirrorOf(run, hosts[1]);
    ids.push((await outcomeOf(ci, { to: WORKER, body: 'unread', data: { runId: run.id } })).id);
  }
  const unread = async () => (await ci.teamStatus()).agents.find(({ name }) => name === WORKER).unread?.count;
  const untilUnread = (count) =>
    until(`${count} unread`, async () => (await unread()) === count, { everyMs: 100 });
  await untilUnread(2);
  runs[1].finish();
  await untilUnread(1);

  for (const [index, run] of runs.entries())
    renameSync(run.at(hosts[1].root).stateRoot, `${hosts[1].root}/${index}`);
  const lost = [ids[0], ids[2]];
  const notices = await noticesAbout(ci, lost);
  expect(Object.fromEntries(notices)).toEqual(
    Object.fromEntries(lost.map((id) => [id, expect.stringMatching(/was deleted/)])),
  );
  await untilUnread(undefined);
});

test('a file of a live run that cannot be read is a problem, and a conflict copy is never read', async () => {
  const { team, hosts, start } = await crewIn(world, [WORKER]);
  const [ci, run] = [await team.client('ci'), start('real')];
  const mirror = await mirrorOf(run, hosts[1]);
  const copy = `${OTHER}_conflict-20260101-100000`;
  mirror.steer(copy, 'again');
  mirror.send(WORKER, 'leader', 'again', { file: `mailbox/tasks/${copy}/outbox.jsonl` });
  mirror.send(WORKER, 'leader', 'again', { file: 'mailbox/outbox_conflict-20260101-100000.jsonl' });
  mkdirSync(run.path('mailbox/inbox.jsonl'));
  writeFileSync(run.path('tasks.json'), '[');
  const subjects = async () =>
    (await ci.teamStatus()).problems.flatMap(({ code, subject }) =>
      code === 'file_unreadable' ? subject : [],
    );
  await until('both problems', async () => (await subjects()).length === 2, { everyMs: 250 });
  expect((await subjects()).sort()).toEqual([run.stateRoot, run.path('mailbox/inbox.jsonl')]);

  rmSync(run.path('mailbox/inbox.jsonl'), { recursive: true });
  writeFileSync(run.path('tasks.json'), '[]');
  await until('their end', async () => (await subjects()).length === 0, { everyMs: 250 });
  await gets(run, 'leader', mirror.send(WORKER, 'leader', 'once').body);
  expect((await ci.teamStatus({ patienceMs: 0 })).problems.map(({ code }) => code)).toContain(
    'conflict_copy',
  );
  expect([run.mailFor('leader').length, run.steersOf(copy)]).toEqual([1, []]);
});
