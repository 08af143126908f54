import {
  appendFileSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { describe, expect, test } from 'vitest';
import { crashAtRename } from '../../crash-points/seamed-relay.js';
import { sharedWorld } from '../../support/hooks.js';
import { CrewRun } from '../../support/pi-crew.js';
import {
  bodiesIn,
  crewIn,
  outcomeOf,
  gets,
  INBOX,
  LOCAL,
  mirrorOf,
  OTHER,
  TASKS,
  WORKER,
} from '../../support/pi-crew-team.js';
import { firstOf, numbered, until } from '../../support/wait.js';

const world = sharedWorld();
const crew = (...workers) => crewIn(world, ...workers);

describe.each(['real', 'described'])('the %s dialect', (dialect) => {
  const first = dialect === 'real' ? 'queued' : 'pending';

  test('a line goes once into the same file of its addressee, and its status comes back', async () => {
    const { hosts, start } = await crew([WORKER], [OTHER]);
    const run = start(dialect);
    const [worker, other] = [await mirrorOf(run, hosts[1]), await mirrorOf(run, hosts[2])];
    const files = ['mailbox/inbox.jsonl', INBOX, 'mailbox/steering.jsonl'];
    const sent = files.map((file) => run.send('leader', WORKER, `café ${file}`, { file, extra: { n: 1 } }));
    run.append(files[0], `${JSON.stringify(sent[0])}\n`);
    run.send('leader', LOCAL, 'stays');
    const viaRun = run.send('api', `${run.id}:${OTHER}`, 'by run and task', { direction: 'inbox' });
    const up = ['leader', 'api', OTHER].map((to) => worker.send(WORKER, to, `to ${to}`));
    worker.send('leader', OTHER, 'forged');
    await hosts[1].relay.logged(/does not live in this mount/);

    await until('the lines', () => files.every((file) => worker.lines(file).some(({ to }) => to === WORKER)));
    await Promise.all([gets(run, 'api', 'to api'), gets(other, OTHER, `to ${OTHER}`)]);
    await until('the last line', () => other.lines(files[0]).length > 0);
    expect(files.map((file) => worker.lines(file).filter(({ to }) => to === WORKER))).toEqual(
      sent.map((line) => [line]),
    );
    expect(run.lines('mailbox/outbox.jsonl')).toEqual(up.slice(0, 2));
    expect([other.lines(files[0]), other.lines('mailbox/outbox.jsonl')]).toEqual([[viaRun], [up[2]]]);
    expect(statSync(worker.path(INBOX)).mode & 0o777).toBe(0o600);
    await until('their first statuses', () => sent.every(({ id }) => worker.statusOf(id) === first));
    expect(existsSync(worker.path('mailbox/delivery.json'))).toBe(dialect === 'real');

    worker.setStatus(sent[1].id, 'acknowledged');
    await until('the acknowledgement', () => run.statusOf(sent[1].id) === 'acknowledged');
    worker.setStatus(sent[1].id, 'delivered');
    worker.setStatus(sent[2].id, 'delivered');
    const reply = { repliedAt: new Date().toISOString(), replyContent: 'Per cart.' };
    run.rewrite(up[0].id, reply);
    await until('the later status', () => run.statusOf(sent[2].id) === 'delivered');
    await until('the reply', () => worker.lines('mailbox/outbox.jsonl')[0].replyContent);
    expect(run.statusOf(sent[1].id)).toBe('acknowledged');
    expect(worker.lines('mailbox/outbox.jsonl')).toEqual([{ ...up[0], ...reply }, ...up.slice(1)]);
  });

  test('mail from outside finds its run among two with the same tasks, and reaches a running worker', async () => {
    const { team, hosts, start } = await crew([WORKER]);
    const ci = await team.client('ci');
    const one = await mirrorOf(start(dialect), hosts[1]);
    expect(await outcomeOf(ci, { to: WORKER, body: 'the only run' })).toMatchObject({ state: 'delivered' });
    const second = start(dialect);
    const two = await mirrorOf(second, hosts[1]);
    const { reason } = await outcomeOf(ci, { to: WORKER, body: 'which?' });
    expect(reason).toContain(`several live runs: ${one.id}, ${two.id}`);

    const asked = two.send(WORKER, 'ci', 'Green?');
    const mail = await firstOf(ci.receive());
    await mail.ack();
    await until('the status of mail that left pi-crew', () => two.statusOf(asked.id) === 'acknowledged');
    await outcomeOf(ci, { to: WORKER, body: 'Green', replyTo: mail.id, kind: 'response' });
    const long = numbered(120, 'step \u001b').join('\n');
    const steers = { steer: 'stop', follow_up: 'then this', nudge: long };
    for (const [kind, body] of Object.entries(steers))
      await outcomeOf(ci, { to: WORKER, kind, body, data: { runId: one.id } });
    const [answer, ...more] = two.mailFor(WORKER);
    expect([answer.replyTo ?? answer.data.replyTo, answer.from, more]).toEqual([asked.id, 'ci', []]);
    expect(
      one
        .mailFor(WORKER)
        .map(({ body }) => body)
        .sort(),
    ).toEqual([long, 'stop', 'the only run', 'then this']);
    if (dialect === 'described') expect(bodiesIn(one, 'mailbox/steering.jsonl')).toEqual(['stop', long]);
    else {
      const [stop, then, ...parts] = one.steersOf(WORKER);
      const whole = parts.map((part) => part.replace(/^\(\d\/3\) /, '')).join('');
      expect([stop, then, whole]).toEqual(['stop', 'then this', long.replaceAll('\u001b', '\\u001b')]);
    }

    second.finish();
    await until('the end', () => two.load().manifest.status === 'completed');
    const { id } = await outcomeOf(ci, { to: WORKER, body: 'one is left' });
    one.setStatus((await gets(one, WORKER, 'one is left')).id, 'acknowledged');
    expect((await ci.status(id, { waitFor: 'done' })).deliveries[0].state).toBe('done');
    expect((await outcomeOf(ci, { to: WORKER, body: 'x', data: { runId: 'nope' } })).reason).toContain(
      `${two.id} (ended)`,
    );
  });

  test('a question is answered once, from anywhere, and only while its task waits', async () => {
    const { team, hosts, start } = await crew([WORKER], [OTHER]);
    const token = await team.token('human');
    const human = world.client({ token });
    const respond = (...args) =>
      world.home('cli').run(['respond', ...args], { env: { POSTRIDER_TOKEN: token } });
    const run = start(dialect);
    const [worker, other] = [await mirrorOf(run, hosts[1]), await mirrorOf(run, hosts[2])];
    const responded = () => run.events().filter(({ type }) => type === 'task.responded');
    async function ask(task, text) {
      const questionId = run.ask(task, text, ['line', 'cart']);
      let question;
      // The refused answers come back to the same inbox, whenever the hub gets to them.
      for await (question of human.receive()) {
        await question.ack();
        if (question.kind !== 'notice') break;
      }
      expect(question).toMatchObject({ kind: 'question', body: text, data: { runId: run.id, taskId: task } });
      await until('the wait', () => [worker, other].every((one) => one.task(task).status === 'waiting'));
      return { id: question.id, questionId };
    }
    async function expectAnswer(place, task, body, questionId) {
      const line = await gets(place, task, body);
      expect(line.questionId).toBe(questionId);
      if (dialect === 'real') {
        await until('its entry', () => place.statusOf(line.id));
        // Two round trips, behind which the leader has heard of an answer that was given on the task's host.
        for (const round of [1, 2])
          await gets(run, 'leader', worker.send(WORKER, 'leader', `${body} ${round}`).body);
        expect(run.task(task).status).toBe('waiting');
        expect((await respond(task, 'again')).stderr).toContain('it has had one');
        run.setTask(task, { status: 'running', waiting: undefined });
      } else
        await until('the event', () =>
          responded().some((event) => event.taskId === task && event.message === body),
        );
      await until('the task to run', () =>
        [worker, other].every((one) => one.task(task).status === 'running'),
      );
      expect(run.task(task).waitingSince).toBeUndefined();
    }

    expect(await respond(WORKER, 'too soon')).toMatchObject({
      code: 4,
      stderr: expect.stringContaining('it is running'),
    });
    const one = await ask(WORKER, 'Per line or per cart?');
    await human.respond(one.id, { body: 'Per cart' });
    await expectAnswer(worker, WORKER, 'Per cart', one.questionId);

    const two = await ask(WORKER, 'Ship it?');
    const late = await outcomeOf(human, { to: 'leader', body: 'late', replyTo: one.id });
    expect(late.reason).toContain('another question');
    const fields = { kind: 'response', questionId: two.questionId };
    other.send(OTHER, WORKER, 'Ship', {
      direction: 'inbox',
      ...(dialect === 'real' ? fields : { data: fields }),
    });
    await expectAnswer(worker, WORKER, 'Ship', two.questionId);
    await expect(human.respond(two.id, { body: 'late' })).rejects.toMatchObject({ code: 'wrong_state' });

    const three = await ask(LOCAL, 'And here?');
    expect((await respond(`${run.id}:${LOCAL}`, 'Here too')).code).toBe(0);
    await expectAnswer(run, LOCAL, 'Here too', three.questionId);
    expect(
      worker
        .mailFor(WORKER)
        .map(({ body }) => body)
        .sort(),
    ).toEqual(['Per cart', 'Ship']);
    expect(responded()).toHaveLength(dialect === 'real' ? 0 : 3);
  });

  test('nothing is lost or doubled by rotations, rewrites and kills', async () => {
    const { hosts, start } = await crew([WORKER]);
    const run = start(dialect);
    const worker = await mirrorOf(run, hosts[1]);
    const [bodies, sent] = [numbered(120), []];
    const file = run.fileOf({ direction: 'inbox', taskId: WORKER });
    for (const [index, body] of bodies.entries()) {
      sent.push(run.send('leader', WORKER, body, { file }));
      worker.send(WORKER, 'leader', body);
      if (index % 25 === 24 && dialect === 'real') run.rotate(file);
      else if (index % 7 === 0)
        run.rewrite(sent[index].id, { repliedAt: new Date().toISOString(), replyContent: body });
      if (index % 30 !== 15) continue;
      const host = hosts[index % 60 === 15 ? 0 : 1];
      await until('some mail', () => worker.lines(file).length > index - 15);
      await host.relay.stop('SIGKILL');
      await host.startRelay();
    }
    await Promise.all([gets(worker, WORKER, bodies.at(-1)), gets(run, 'leader', bodies.at(-1))]);
    expect([bodiesIn(worker, file), bodiesIn(run, 'mailbox/outbox.jsonl')]).toEqual([bodies, bodies]);
    await until('every status', () => sent.every(({ id }) => worker.statusOf(id)));
  });
});

test('torn lines, truncation, held locks and a crash before delivery.json lose nothing', async () => {
  const { hosts, start } = await crew([WORKER]);
  const run = start('real');
  const worker = await mirrorOf(run, hosts[1]);
  const send = (body) => run.send('leader', WORKER, body, { taskId: WORKER });
  await hosts[1].relay.stop();
  const { relay } = await hosts[1].startRelay(crashAtRename('before:mailbox')).then(() => hosts[1]);
  const crashed = send('crash');
  expect((await relay.ended).signal).toBe('SIGKILL');
  expect([bodiesIn(worker, INBOX), worker.statusOf(crashed.id)]).toEqual([['crash'], undefined]);
  await hosts[1].startRelay();
  await until('the entry to be repaired', () => worker.statusOf(crashed.id) === 'queued');

  appendFileSync(worker.path(INBOX), '{"id":"torn here');
  const lock = worker.path(`${INBOX}.flock`);
  writeFileSync(
    lock,
    JSON.stringify({ kind: 'file', pid: process.pid, createdAt: new Date().toISOString() }),
  );
  run.append(INBOX, '{"id":"torn there","body":"ha');
  send('after a torn line');
  await hosts[1].relay.logged(/holds the lock/);
  expect(bodiesIn(worker, INBOX)).toEqual(['crash']);
  rmSync(lock);
  const large = 'x'.repeat(2_000_000);
  send(large);
  await gets(worker, WORKER, large);

  writeFileSync(run.path(INBOX), `${JSON.stringify(crashed)}\n`);
  run.append(INBOX, `${JSON.stringify({ ...crashed, createdAt: 'later', body: 'same id' })}\nnot JSON\n`);
  for (const body of ['same row', 'no newline'])
    run.append(INBOX, JSON.stringify(run.lineFor('leader', WORKER, body)));
  await gets(worker, WORKER, 'no newline');
  expect(bodiesIn(worker, INBOX)).toEqual(['crash', 'after a torn line', large, 'same row', 'no newline']);
  expect(hosts[0].relay.stderr).toMatch(/inbox\.jsonl","line":3,"cause":"It is not valid JSON/);
  await until('the notice', () =>
    run.mailFor('leader').find(({ body }) => /line 2 of .* another line/.test(body)),
  );
  expect(
    readdirSync(worker.stateRoot, { recursive: true }).filter((name) => /lock|events/.test(name)),
  ).toEqual([]);
});

test('steers go once through respawns, also to a task that is mounted late, and to a session in process', async () => {
  const { team, hosts, start } = await crew();
  const run = start('real');
  run.setTask(WORKER, { pendingSteers: ['again', 'again'] });
  for (const text of ['again', 'again']) run.steer(WORKER, text);
  const read = run.send('leader', WORKER, 'read here');
  run.setStatus(read.id, 'acknowledged');
  run.send('leader', WORKER, 'early');
  const ci = await team.client('ci');
  run.send('leader', 'ci', 'all of that has been seen');
  await firstOf(ci.receive());
  const host = await team.host('late');
  await host.mount([WORKER], { layout: 'pi-crew' });
  await host.startRelay();
  const worker = await mirrorOf(run, host);
  await until('the steers', () => worker.steersOf(WORKER).length === 2);

  await hosts[0].relay.stop();
  writeFileSync(run.steeringFile(WORKER), '');
  const respawnedAt = Date.now();
  await until('the clock', () => Date.now() > respawnedAt);
  for (const text of ['again', 'again', 'again', 'last']) run.steer(WORKER, text);
  run.setTask(WORKER, { pendingSteers: [] });
  const control = { id: 'ctrl_1', runId: run.id, taskId: WORKER, operation: 'stop', createdAt: 'z' };
  run.append(`agents/${WORKER}/live-control.jsonl`, `${JSON.stringify(control)}\n`);
  await hosts[0].startRelay();
  await until('the last steer', () => worker.steersOf(WORKER).includes('last'));
  expect(worker.steersOf(WORKER)).toEqual(['again', 'again', 'again', 'last']);
  await until('the request', () => worker.lines(`agents/${WORKER}/live-control.jsonl`).length > 0);
  expect(worker.lines(`agents/${WORKER}/live-control.jsonl`)).toEqual([control]);
  expect(worker.mailFor(WORKER).map(({ body }) => body)).toEqual(['read here', 'early']);
  await until('its status', () => worker.statusOf(read.id) === 'acknowledged');

  await hosts[0].mount([LOCAL], { layout: 'pi-crew' });
  const inProcess = start('real', { runtimeResolution: { kind: 'live-session' } });
  const elsewhere = await mirrorOf(inProcess, host);
  for (const to of [LOCAL, WORKER])
    await outcomeOf(ci, { to, kind: 'follow_up', body: 'next', data: { runId: inProcess.id } });
  expect(elsewhere.steersOf(WORKER)).toEqual(['next']);
  expect(inProcess.lines(`agents/${LOCAL}/live-control.jsonl`)).toMatchObject([
    { operation: 'follow-up', message: 'next' },
  ]);
});

test("a run's state goes one way, and a pruned, private or long ended run is left alone", async () => {
  const team = world.team();
  const [lead, host] = [await team.host('a'), await team.host('b')];
  await lead.mount(['leader'], { layout: 'pi-crew' });
  await host.mount([WORKER], { layout: 'pi-crew' });
  const old = new CrewRun(lead.root).start(TASKS);
  old.send('leader', WORKER, 'history');
  old.finish();
  const own = new CrewRun(host.root).start(TASKS);
  own.send(WORKER, 'leader', 'private');
  await Promise.all([lead.startRelay(), host.startRelay()]);
  const artifacts = [{ path: `${lead.root}/.crew/artifacts/x/goal.md` }];
  const run = new CrewRun(lead.root).start(TASKS, { async: { pid: 7 }, artifacts, goal: 'Fix it' });
  run.setTask(WORKER, { heartbeat: { pid: 7, alive: true } });
  const worker = await mirrorOf(run, host);
  await until('the heartbeat', () => worker.task(WORKER).heartbeat);
  const { manifest, tasks } = worker.load();
  expect(manifest).toMatchObject({
    cwd: host.root,
    goal: 'Fix it',
    artifacts: [{ path: `${host.root}/.crew/artifacts/x/goal.md` }],
  });
  expect([manifest.async, tasks[1].cwd, tasks[1].heartbeat]).toEqual([undefined, host.root, { alive: true }]);

  const before = readFileSync(run.path('tasks.json'), 'utf8');
  worker.setTask(WORKER, { status: 'failed' });
  worker.finish();
  worker.send(WORKER, 'leader', 'still here');
  await gets(run, 'leader', 'still here');
  expect([readFileSync(run.path('tasks.json'), 'utf8'), run.load().manifest.status]).toEqual([
    before,
    'running',
  ]);

  // In one step, since the relay may be writing the run's state there.
  renameSync(worker.stateRoot, `${host.root}/pruned`);
  run.setTask(WORKER, { status: 'completed' });
  run.send('leader', WORKER, 'too late');
  await until('the notice', () => run.mailFor('leader').find(({ body }) => body.includes('has been pruned')));
  expect(
    [worker, old.at(host.root), own.at(lead.root)].map(({ stateRoot }) => existsSync(stateRoot)),
  ).toEqual([false, false, false]);
  expect(own.mailFor(WORKER)).toEqual([]);

  old.send('leader', WORKER, 'added later');
  await gets(old.at(host.root), WORKER, 'added later');
  expect(old.at(host.root).mailFor(WORKER)).toHaveLength(1);
});

test.skipIf(!existsSync('/proc/self/io'))(
  'one more line in a 10 MiB mailbox is all that either relay reads',
  async () => {
    const { hosts, start } = await crew([WORKER]);
    const run = start('real');
    const worker = await mirrorOf(run, hosts[1]);
    const old = numbered(100).map((name) =>
      JSON.stringify(run.lineFor('leader', 'leader', name.padEnd(104_000))),
    );
    run.append(INBOX, `${old.join('\n')}\n`);
    worker.append(INBOX, `${old.join('\n').replaceAll('"leader"', `"${WORKER}"`)}\n`);
    async function roundTrip(body) {
      const { id } = run.send('leader', WORKER, body, { taskId: WORKER });
      await until('its entry', () => worker.statusOf(id));
      worker.setStatus(id, 'acknowledged');
      await until('its status', () => run.statusOf(id) === 'acknowledged');
    }
    const bytesRead = () =>
      hosts.map(({ relay }) =>
        Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${relay.process.pid}/io`, 'utf8'))[1]),
      );
    await roundTrip('first');
    await roundTrip('second');
    const before = bytesRead();
    await roundTrip('third');
    expect(Math.min(...before)).toBeGreaterThan(10_000_000);
    expect(Math.max(...bytesRead().map((bytes, index) => bytes - before[index]))).toBeLessThan(2_000_000);
  },
);
