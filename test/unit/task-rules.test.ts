import { expect, test } from 'vitest';
import { claim, complete, create, expire, fail, release, renew } from '../../src/core/task.js';

const fields = {
  queue: 'tasks',
  subject: 's',
  description: '',
  priority: 50,
  maxAttempts: 3,
  createdBy: 'lead',
};
const fresh = create(1, fields, new Date(0).toISOString());
const claimAs = (task, secret) => claim(task, `owner-${secret}`, { secret, ttlMs: 1000 });

test('failures back off, doubling, until the attempts run out', () => {
  const first = fail(claimAs(fresh, 'a'), 'a', 'one');
  const second = expire(claimAs(first, 'b'));
  const third = fail(claimAs(second, 'c'), 'c', 'three');
  expect([first, second, third].map(({ status, backoffMs, fence }) => [status, backoffMs, fence])).toEqual([
    ['pending', 1000, 1],
    ['pending', 2000, 2],
    ['failed', undefined, 3],
  ]);
  expect(third.errors.map(({ reason }) => reason)).toEqual([
    'one',
    expect.stringContaining('expired'),
    'three',
  ]);
});

test('a release costs no attempt, and the fence still rises', () => {
  expect(claimAs(release(claimAs(fresh, 'a'), 'a'), 'b')).toMatchObject({ attempts: 1, fence: 2 });
});

test('a repeated ending changes nothing, and a different one is refused', () => {
  const done = complete(claimAs(fresh, 'a'), 'a', 'result');
  expect(complete(done, 'a', 'result')).toBe(done);
  expect(() => complete(done, 'a', 'another')).toThrow('not current');
  expect(() => fail(done, 'a', 'too late')).toThrow('not current');
  const reclaimed = claimAs(fail(claimAs(fresh, 'a'), 'a', 'oops'), 'b');
  expect(fail(reclaimed, 'a', 'oops')).toBe(reclaimed);
});

test.each([renew, complete, fail, release])('$name refuses an expired lease, reclaimed or not', (rule) => {
  const expired = expire(claimAs(fresh, 'a'));
  for (const task of [expired, claimAs(expired, 'b')]) {
    expect(() => rule(task, 'a')).toThrow(expect.objectContaining({ code: 'lease_lost' }));
  }
});
