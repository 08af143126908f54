import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sharedWorld } from '../support/hooks.js';
import { isRunning } from '../support/processes.js';
import { numbered, until, untilTask } from '../support/wait.js';
import { folderOf, McpSession, peerLines, peerWords } from './mcp-client.js';

const world = sharedWorld();

test('tasks are added, listed, claimed and finished, and their results come as mail', async () => {
  const team = world.team();
  const [host, alice] = [await team.host('a'), await team.client('alice')];
  const [lead, worker] = await Promise.all([
    McpSession.joined(host, 'lead'),
    McpSession.joined(host, 'worker'),
  ]);
  writeFileSync(join(folderOf(host, 'project'), 'input.txt'), 'the input');
  expect(await worker.call('task_claim')).toBe('Queue tasks has no task that can be claimed now.');
  await lead.call('task_add', { subject: 'Build', description: 'All of it', attachments: ['input.txt'] });
  expect(await lead.call('task_add', { subject: 'Ship', blocked_by: [1], max_attempts: 1 })).toMatch(
    /Task 2 in queue tasks: pending, blocked by 1/,
  );
  expect(await lead.refusal('task_add', { subject: 'x', queue: 'taks' })).toMatch(/tasks/);
  expect(await worker.refusal('task_claim', { id: 2 })).toMatch(/blocked|wait/);

  const [subject, description, path] = peerLines(await worker.call('task_claim'));
  expect([subject, description, readFileSync(path, 'utf8')]).toEqual(['Build', 'All of it', 'the input']);
  expect(await lead.refusal('task_finish', { id: 1 })).toMatch(/do not hold task 1.*owner worker/);
  expect(await worker.call('task_finish', { id: 1, result: 'Built' })).toBe('Task 1 is completed.');
  expect(await lead.call('read_mail', { wait_seconds: 30 })).toMatch(
    /^Result from tasks[^]*^> Built\nIt reports that task 1 is completed/m,
  );

  await worker.call('task_claim', { id: 2 });
  expect(await worker.call('task_finish', { id: 2, result: 'No ship', failed: true })).toBe(
    'Task 2 is failed.',
  );
  expect(await lead.call('read_mail', { wait_seconds: 30 })).toMatch(
    /No ship\nIt reports that task 2 is failed/,
  );

  const long = numbered(3000, 'line ').join('\n');
  await alice.tasks.create({ subject: 'Long', description: long });
  expect(peerWords(await lead.pages('task_show', { id: 3 }))).toBe(`Long\n${long}`);
  const subjects = numbered(40, 's'.repeat(190));
  await Promise.all(subjects.map((one) => alice.tasks.create({ subject: one })));
  const first = await lead.call('task_list', { status: 'pending' });
  const rest = await lead.call('task_list', {
    status: 'pending',
    after_id: Number(/after_id (\d+)/.exec(first)[1]),
  });
  expect(peerLines(`${first}\n${rest}`).sort()).toEqual(['Long', ...subjects].sort());

  await worker.call('task_claim', { id: 3 });
  await alice.tasks.cancel(3);
  await until('the news', async () => /Task 3 is no longer yours/.test(await worker.call('team')));
  expect(await worker.call('team')).not.toMatch(/no longer yours|You hold/);
});

test('the end of a session releases its task at no cost, however it ends', async () => {
  const team = world.team();
  const [host, { tasks }] = [await team.host('a'), await team.client('alice')];
  const endings = ['EOF', 'SIGTERM', 'SIGHUP'].map(async (ending) => {
    const { id } = await tasks.create({ subject: ending });
    const session = await McpSession.joined(host, ending);
    await session.call('task_claim', { id });
    const { pid } = session.transport;
    if (ending === 'EOF') await session.close();
    else process.kill(pid, ending);
    await until('the server to end', () => !isRunning(pid));
    return untilTask(tasks, id, { status: 'pending' });
  });
  for (const task of await Promise.all(endings)) expect(task).toMatchObject({ attempts: 0, errors: [] });
});
