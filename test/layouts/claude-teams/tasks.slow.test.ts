import { readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { claudeHost, claudePair } from '../../support/claude-stand-in.js';
import { ownWorld, sharedWorld } from '../../support/hooks.js';
import { collect, firstOf, until, untilTask } from '../../support/wait.js';

const world = sharedWorld({
  gates: {
    TaskCompleted: {
      command:
        'facts=$(cat); case $facts in *slow*) until [ -e go ]; do sleep 0.05; done;; esac; ! echo "$facts" | grep -q untested || { echo "Add a test" >&2; exit 2; }',
    },
  },
});

async function setUp(options) {
  const team = world.team();
  return { ...(await claudePair(team, options)), tasks: (await team.client('ci')).tasks };
}

/** The relays see what was done meanwhile only afterwards, one after the other. */
async function unseenBy(clients, act) {
  await Promise.all(clients.map(({ host }) => host.relay.stop()));
  await act();
}

test.each(['old', 'new'])(
  'creates, edits, dependencies, claims and completions propagate without echo (%s client)',
  async (version) => {
    const { lead, bob, tasks } = await setUp({ version });
    lead.createTask('Build', { activeForm: 'Building', metadata: { k: [1] } });
    lead.block(lead.createTask('Test'), 1);
    const written = [1, 2].map((id) => statSync(lead.taskPath(id)).mtimeMs);
    await Promise.all([bob.sees(2, { blockedBy: ['1'] }), bob.sees(1, { blocks: ['2'] })]);
    expect([bob.task(1), bob.task(2)]).toEqual([lead.task(1), lead.task(2)]);
    expect(await tasks.claim()).toBeUndefined();

    await lead.sees(bob.createTask('A later one'));
    expect([1, 2].map((id) => statSync(lead.taskPath(id)).mtimeMs)).toEqual(written);
    bob.updateTask(1, { status: 'in_progress' });
    lead.updateTask(2, { description: 'Thoroughly', owner: 'bob' });
    await Promise.all([
      lead.sees(1, { status: 'in_progress', owner: 'bob' }),
      bob.sees(2, { description: 'Thoroughly', owner: 'bob' }),
      bob.gets('task_assignment'),
    ]);
    bob.updateTask(1, { status: 'completed' });
    await lead.sees(1, { status: 'completed' });
    expect(await collect(tasks.list())).toMatchObject([
      { status: 'completed', owner: 'bob', createdBy: 'team-lead', fence: 1, queue: '' },
      { status: 'pending', owner: 'bob', blockedBy: [1] },
      { createdBy: 'bob' },
    ]);
    expect(lead.inbox()).toEqual([]);
  },
);

test('existing files keep their ids, and neither hidden nor half-written ones are shared', async () => {
  const team = world.team();
  function before(client) {
    for (const subject of ['one', 'deleted', 'three']) client.createTask(subject);
    client.deleteTasks(2);
    client.updateTask(3, { status: 'in_progress', owner: 'carol', blockedBy: ['1'] });
    client.createTask('hidden', { metadata: { _internal: true } });
    writeFileSync(client.taskPath(5), '{"id": "5", "sub');
  }
  const lead = await claudeHost(team, 'a', 'team-lead', { version: 'old', before });
  const { tasks } = await team.client('ci');
  await lead.host.startRelay();
  await untilTask(tasks, 3, { status: 'in_progress', owner: 'carol' });
  writeFileSync(lead.taskPath(5), JSON.stringify({ ...lead.task(1), id: '5', subject: 'five' }));
  await untilTask(tasks, 5, { subject: 'five' });
  await lead.sees((await tasks.create({ subject: 'six' })).id, { owner: 'tasks' });
  expect([(await collect(tasks.list())).map(({ id }) => id), lead.task(4).subject]).toEqual([
    [1, 3, 5, 6],
    'hidden',
  ]);
});

test('two hosts that create the same ids both keep their tasks: one side is renumbered, references included, and told', async () => {
  const { lead, bob, tasks } = await setUp();
  await unseenBy([bob], async () => {
    await untilTask(tasks, lead.createTask('lead one'), { subject: 'lead one' });
    bob.createTask('bob one');
    bob.block(bob.createTask('bob two'), 1);
    bob.updateTask(2, { owner: 'team-lead' });
  });
  await bob.host.startRelay();
  for (const client of [lead, bob]) {
    await Promise.all([
      client.sees(1, { subject: 'lead one', blocks: [] }),
      client.sees(2, { subject: 'bob one', blocks: ['3'] }),
      client.sees(3, { subject: 'bob two', blockedBy: ['2'] }),
    ]);
  }
  await Promise.all([bob.gets('#1 (bob one) is now #2'), bob.gets('#2 (bob two) is now #3')]);
  expect(JSON.parse((await lead.gets('task_assignment')).text)).toMatchObject({
    taskId: '3',
    subject: 'bob two',
  });
  expect(await collect(tasks.list())).toHaveLength(3);
});

test('of two claims one wins and the loser is told; an edit applies only what it changed, and the board wins a clash', async () => {
  const { team, lead, bob, tasks } = await setUp();
  const carol = await claudeHost(team, 'c', 'carol');
  await carol.host.startRelay();
  lead.createTask('Contested');
  await Promise.all([bob.sees(1), carol.sees(1)]);
  await unseenBy([carol], async () => {
    bob.updateTask(1, { status: 'in_progress', subject: "Bob's words" });
    await untilTask(tasks, 1, { owner: 'bob' });
    carol.updateTask(1, {
      status: 'in_progress',
      subject: "Carol's words",
      description: 'Only she wrote this',
    });
  });
  await carol.host.startRelay();
  expect((await carol.gets('not applied in full')).text).toMatch(
    /changed its subject first.*with the owner bob.*It is not yours/,
  );
  for (const client of [lead, bob, carol])
    await client.sees(1, { owner: 'bob', subject: "Bob's words", description: 'Only she wrote this' });

  lead.block(lead.createTask('Second'), 1);
  lead.block(1, 2);
  await lead.gets('would make a cycle');
  lead.updateTask(1, { owner: 'carol' });
  await bob.gets('is no longer yours: carol has it');
});

test("one deleted file is a deletion; the lead's sweep is not; open tasks that vanish otherwise are restored", async () => {
  const { lead, bob, tasks } = await setUp();
  for (const subject of ['one', 'two', 'three']) lead.createTask(subject);
  await bob.sees(3);
  lead.deleteTasks(3);
  await until('the deletion', () => !bob.task(3));
  await expect(tasks.get(3)).rejects.toThrow('was deleted');

  lead.deleteTasks(1, 2);
  await Promise.all([lead.gets('vanished together'), lead.sees(1), lead.sees(2)]);
  await unseenBy([lead], () => lead.deleteTasks(2));
  await lead.host.startRelay();
  await Promise.all([lead.gets('while the relay was not watching'), lead.sees(2)]);

  for (const id of [1, 2]) bob.updateTask(id, { status: 'completed' });
  await Promise.all([1, 2].map((id) => lead.sees(id, { status: 'completed' })));
  lead.deleteTasks(1, 2);
  await lead.sees(bob.createTask('four'));
  bob.updateTask(4, { status: 'completed' });
  await lead.sees(4, { status: 'completed' });
  lead.deleteTasks(4);
  await bob.sees(lead.createTask('five'));
  await unseenBy([lead], () => undefined);
  await lead.host.startRelay();
  await lead.sees(bob.createTask('six'));
  expect([lead.taskIds(), (await collect(tasks.list())).map(({ id }) => id)]).toEqual([
    [5, 6],
    [1, 2, 4, 5, 6],
  ]);
});

test('a task whose owner is set to a queue is run by a runner, and the lead sees its owner, its end and its result', async () => {
  const { team, lead, tasks } = await setUp();
  lead.createTask('Run the tests');
  await untilTask(tasks, 1, { queue: '' });
  expect(await tasks.claim()).toBeUndefined();
  lead.updateTask(1, { owner: 'tasks' });
  const runner = world.work(await team.token('ci'), [
    '--once',
    '--wait',
    '1m',
    '--instance',
    'x',
    'sh',
    '-c',
    `until grep -q ci/x ${lead.taskPath(1)}; do sleep 0.05; done; echo 12 passed`,
  ]);
  await lead.sees(1, { status: 'completed', owner: 'ci/x' });
  expect([(await runner.ended).code, await lead.gets('12 passed')]).toMatchObject([
    0,
    { from: 'tasks', text: expect.stringContaining('Task 1 (Run the tests)') },
  ]);
  expect(await collect(tasks.list())).toHaveLength(1);
});

test('waiting shows as in progress; failed and cancelled show as neither done nor free, and can be queued again', async () => {
  const { team, lead, bob, tasks } = await setUp();
  const ci = await team.client('ci');
  for (const subject of ['Fails', 'Cancelled']) lead.createTask(subject, { owner: 'tasks' });
  await untilTask(tasks, 2, { queue: 'tasks' });
  await tasks.update(1, { maxAttempts: 1 });
  const held = await tasks.claim();
  ci.ask({ to: 'bob', body: '?' }).catch(() => undefined);
  await untilTask(tasks, 1, { status: 'waiting' });
  await tasks.update(1, { description: 'while waiting' });
  await bob.sees(1, { status: 'in_progress', description: 'while waiting' });
  await tasks.fail(held, { reason: 'No disk' });
  await tasks.cancel(2);
  await Promise.all([
    lead.gets('failed after 1 attempt(s): No disk'),
    lead.gets('(Cancelled) was cancelled'),
  ]);
  await bob.sees(2, { subject: '[cancelled] Cancelled', status: 'pending', owner: 'postrider' });
  expect(await lead.sees(1, { subject: '[failed] Fails', owner: 'postrider' })).toMatchObject({
    metadata: { postrider: { reason: 'No disk' } },
  });

  lead.updateTask(1, { owner: 'tasks' });
  expect(await tasks.claim({ waitMs: 60_000 })).toMatchObject({ id: 1, subject: 'Fails', attempts: 1 });
  expect(await bob.sees(1, { subject: 'Fails', owner: 'ci' })).not.toHaveProperty('metadata');
});

test("a claim lasts while its host's relay lives, and a completion that the gate refuses is reopened", async () => {
  const { lead, bob, tasks } = await setUp({ relay: { claimGrace: '2s' } });
  await bob.sees(lead.createTask('untested'));
  bob.updateTask(1, { status: 'completed', owner: 'bob' });
  await Promise.all([bob.gets('in progress again: Add a test'), bob.sees(1, { status: 'in_progress' })]);
  await tasks.claim({ id: (await tasks.create({ subject: 'a clock' })).id, ttlMs: 2500 });
  await untilTask(tasks, 2, { status: 'pending' });
  expect(await tasks.get(1)).toMatchObject({ status: 'in_progress', fence: 1 });
  await bob.host.relay.stop('SIGKILL');
  await lead.sees(1, { status: 'pending', owner: undefined });
});

test('edits and a sweep while the hub is away arrive later, and a wiped board is put back once, from the files', async () => {
  const own = await ownWorld();
  const team = own.team();
  const { lead, bob } = await claudePair(team);
  const { tasks } = await team.client('ci', { timeoutMs: 60_000 });
  for (const subject of ['finished', 'open']) lead.createTask(subject);
  lead.block(2, 1);
  await bob.sees(2, { blockedBy: ['1'] });
  await own.hub.crash();
  lead.updateTask(1, { status: 'completed' });
  lead.updateTask(2, { subject: 'renamed' });
  bob.updateTask(2, { description: 'described' });
  await lead.host.relay.stop();
  await lead.host.startRelay();
  await lead.host.relay.stop();
  lead.deleteTasks(1);
  await Promise.all([lead.host.startRelay(), own.hub.start()]);
  await Promise.all([
    bob.sees(1, { status: 'completed' }),
    bob.sees(2, { subject: 'renamed' }),
    lead.sees(2, { description: 'described' }),
  ]);

  await own.hub.crash();
  own.hub.wipeStore();
  await own.hub.start();
  await untilTask(tasks, 2, { subject: 'renamed', description: 'described' });
  await lead.sees(bob.createTask('new'));
  const open = (await collect(tasks.list())).map(({ subject }) => subject);
  expect([open, readFileSync(lead.taskPath(2), 'utf8')]).toEqual([
    ['renamed', 'new'],
    expect.stringContaining('renamed'),
  ]);
});

test('a deletion or an assignment from a stale file is refused, and a number that is used again is a new task', async () => {
  const { team, lead, bob, tasks } = await setUp();
  for (const subject of ['done meanwhile', 'claimed meanwhile']) lead.createTask(subject);
  await Promise.all([bob.sees(2), lead.lists('ci')]);
  lead.host.relay.process.kill('SIGSTOP');
  bob.updateTask(1, { status: 'completed', owner: 'bob' });
  bob.updateTask(2, { status: 'in_progress' });
  await Promise.all([untilTask(tasks, 1, { status: 'completed' }), untilTask(tasks, 2, { owner: 'bob' })]);
  lead.deleteTasks(1);
  lead.updateTask(2, { owner: 'ci' });
  lead.send('ci', 'after the assignment');
  lead.host.relay.process.kill('SIGCONT');
  await Promise.all([
    lead.gets('was not deleted'),
    lead.sees(1, { status: 'completed' }),
    lead.sees(2, { owner: 'bob' }),
  ]);

  expect(await firstOf((await team.client('ci')).receive())).toMatchObject({ body: 'after the assignment' });

  await unseenBy([lead], () => rmSync(lead.taskFolder, { recursive: true }));
  lead.createTask('brand new');
  await lead.host.startRelay();
  await bob.sees(3, { subject: 'brand new' });
  expect(await tasks.get(1)).toMatchObject({ subject: 'done meanwhile', status: 'completed' });
});

test('a gate that takes its time holds up no other task', async () => {
  const { lead, bob } = await setUp();
  await bob.sees(lead.createTask('slow'));
  bob.updateTask(1, { status: 'completed', owner: 'bob' });
  await lead.sees(1, { status: 'in_progress' });
  await bob.sees(lead.createTask('next'));
  bob.updateTask(2, { status: 'in_progress' });
  await lead.sees(2, { owner: 'bob' });
  expect(bob.task(1).status).toBe('completed');
  writeFileSync(join(world.hub.home, 'go'), '');
  await lead.sees(1, { status: 'completed' });
});
