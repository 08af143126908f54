import { expect, test } from 'vitest';
import { createLog } from '../../dist/config/log.js';
import { Loop } from '../../dist/platform/async/loop.js';

const raise = (log, subject) =>
  log.problems.set('same key', { code: 'job_failing', subject, text: '', fix: '' });
const subjectsOf = (log) => log.problems.ofTeam().map(({ subject }) => subject);

test("a team sees the process's troubles and those of all its own logs, and no other team's", () => {
  const root = createLog('silent');
  const [steward, gateway, other] = ['red', 'red', 'blue'].map((team) => root.child({ team }));
  const queue = gateway.child({ queue: 'tasks' });
  for (const [subject, log] of Object.entries({ steward, queue, other, root })) raise(log, subject);
  expect([subjectsOf(gateway), subjectsOf(other)]).toEqual([
    ['root', 'steward', 'queue'],
    ['root', 'other'],
  ]);

  gateway.problems.close();
  raise(queue, 'too late');
  root.problems.delete('same key');
  expect(subjectsOf(steward)).toEqual(['steward']);
});

test('a job that serves all teams does not show them its error, which may name one', async () => {
  const root = createLog('silent');
  const loop = new Loop({
    job: 'move the store',
    log: root,
    run: () => Promise.reject(new Error('Team blue')),
  });
  await loop.runNow();
  const texts = root
    .child({ team: 'red' })
    .problems.ofTeam()
    .map(({ text }) => text);
  await loop.stop();
  expect(texts).toEqual(['Cannot move the store: its log has the cause']);
});
