import { describe, expect, test } from 'vitest';
import {
  assertMayCall,
  assertMaySend,
  assertMayWaitForAll,
  assertMayUseQueue,
  assertMayUseTasks,
} from '../../src/gateway/auth/permissions.js';

const DENIED = expect.objectContaining({ code: 'denied', reason: 'limited_token' });

const grantWith = (limits) => ({ secretHash: 'own', ...limits });
const principalWith = (limits, task = undefined) => ({
  type: 'agent',
  name: 'ci',
  grant: grantWith(limits),
  task,
});

describe('a method', () => {
  test.each([
    [{}, 'DeleteTask'],
    [{}, 'AMethodOfALaterRelease'],
    [{ only: ['send'] }, 'CreateTask'],
    [{ only: ['receive'] }, 'Acknowledge'],
    [{ only: ['claim'] }, 'CompleteTask'],
    [{ only: ['send', 'receive'] }, 'Receive'],
    [{ only: ['receive'] }, 'Pipeline'],
    [{ only: ['receive'] }, 'Probe'],
    [{ queues: ['build'] }, 'ClaimTask'],
  ])('is open to a token with the limits %j: %s', (limits, method) => {
    expect(() => assertMayCall(grantWith(limits), method)).not.toThrow();
  });

  test.each([
    [{ only: ['send'] }, 'Receive'],
    [{ only: ['send'] }, 'ClaimTask'],
    [{ only: ['receive'] }, 'Send'],
    [{ only: ['claim'] }, 'CreateTask'],
    [{ only: ['send', 'receive', 'claim'] }, 'DeleteTask'],
    [{ only: ['send', 'receive', 'claim'] }, 'AMethodOfALaterRelease'],
    [{ queues: ['build'] }, 'GetTeamStatus'],
    [{ queues: ['build'] }, 'Trace'],
    [{ queues: ['build'] }, 'WatchTeam'],
  ])('is closed to a token with the limits %j: %s', (limits, method) => {
    expect(() => assertMayCall(grantWith(limits), method)).toThrow(DENIED);
  });
});

test('a token that is limited to queues reaches only those', () => {
  assertMayUseQueue(grantWith({}), 'deploy');
  assertMayUseQueue(grantWith({ queues: ['build'] }), 'build');
  expect(() => assertMayUseQueue(grantWith({ queues: ['build'] }), 'deploy')).toThrow(DENIED);
});

test('waiting for all tasks takes the right to claim, and a queue if the token is limited to some', () => {
  assertMayWaitForAll(grantWith({ only: ['claim'] }), undefined);
  assertMayWaitForAll(grantWith({ queues: ['build'] }), 'build');
  expect(() => assertMayWaitForAll(grantWith({ only: ['send'] }), 'build')).toThrow(DENIED);
  expect(() => assertMayWaitForAll(grantWith({ queues: ['build'] }), undefined)).toThrow(DENIED);
});

describe('a task', () => {
  const tasks = {
    1: { queue: 'build', createdBy: 'ci' },
    2: { queue: 'deploy', createdBy: 'lead' },
    3: { queue: 'deploy', createdBy: 'lead', lease: { credential: 'own' } },
    4: { queue: 'deploy', createdBy: 'lead', lease: { credential: 'other' } },
  };
  const board = { read: (id) => Promise.resolve(tasks[id] && { task: tasks[id] }) };
  const access = (limits, ids) => assertMayUseTasks({ principal: principalWith(limits) }, board, ids);

  test('of another queue is out of reach, unless this token holds its lease', async () => {
    await access({ queues: ['build'] }, [1, 3, 99]);
    await expect(access({ queues: ['build'] }, [1, 2])).rejects.toEqual(DENIED);
    await expect(access({ queues: ['build'] }, [4])).rejects.toEqual(DENIED);
  });

  test('that another agent added is out of reach of a token that may not claim', async () => {
    await access({ only: ['send'] }, [1]);
    await access({ only: ['claim'] }, [2]);
    await expect(access({ only: ['send'] }, [2])).rejects.toEqual(DENIED);
  });
});

describe('a token that may only claim', () => {
  const requests = {
    earlier: { kind: 'shutdown_request', from: 'lead', to: 'ci' },
    foreign: { kind: 'shutdown_request', from: 'lead', to: 'other' },
    question: { kind: 'question', from: 'lead', to: 'ci' },
  };
  const session = {
    presence: {
      lastShutdownRequest: () => Promise.resolve({ id: 'last', kind: 'shutdown_request', from: 'lead' }),
    },
    requests: { find: (id) => Promise.resolve(requests[id]) },
  };
  const send = (fields, task = undefined) =>
    assertMaySend(
      { principal: principalWith({ only: ['claim'] }, task), session },
      { kind: 'shutdown_response', replyTo: 'last', from: 'ci', to: ['lead'], ...fields },
    );

  test.each(['last', 'earlier'])('may answer the %s request that its agent shut down', async (replyTo) => {
    await expect(send({ replyTo })).resolves.toBeUndefined();
  });

  test.each([
    { kind: 'message' },
    { replyTo: undefined },
    { replyTo: 'unknown' },
    { replyTo: 'foreign' },
    { replyTo: 'question' },
    { to: ['lead', 'other'] },
  ])('may send nothing else: %o', async (fields) => {
    await expect(send(fields)).rejects.toEqual(DENIED);
  });

  test("may not answer through a task's token", async () => {
    await expect(send({}, { id: 1, lease: 'secret' })).rejects.toEqual(DENIED);
  });
});
