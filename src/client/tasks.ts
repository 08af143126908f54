import { randomUUID } from 'node:crypto';
import { hasCode, PostriderError } from '../core/errors.js';
import { Scope, within } from '../platform/waiting.js';
import type { Task__Output as WireTask } from '../rpc/generated/postrider/v1/Task.js';
import { taskService } from '../rpc/services.js';
import { isoOf, taskStatusCodec } from '../rpc/wire-values.js';
import type { Channel } from './channel.js';
import { dataFromWire, dataToWire, duration, text, wholeNumber } from './fields.js';
import type { Task, TaskLease, Tasks } from './types.js';

function fromWire({ task }: { task: WireTask | null }): Task {
  const status = task && taskStatusCodec.decode(task.status);
  if (!task || !status) throw new PostriderError('unsupported', 'Cannot read the task: upgrade Postrider');
  const { id, queue, subject, description, priority, owner, attempts, maxAttempts, fence, result, errors } =
    task;
  return {
    ...{
      id,
      queue,
      subject,
      description,
      ...dataFromWire(task.dataJson),
      priority,
      status,
      ...(owner && { owner }),
    },
    ...{ attempts, maxAttempts, fence, ...(status === 'completed' && { result }), errors },
    ...{ createdBy: task.createdBy, createdAt: isoOf(task.createdAt), updatedAt: isoOf(task.updatedAt) },
  };
}

const held = ({ id, lease }: TaskLease) => ({ taskId: wholeNumber('id', id), lease: text('lease', lease) });

export function tasksOn(channel: Channel): Tasks {
  return {
    async create(task, { agent, signal } = {}) {
      const request = {
        subject: text('subject', task.subject),
        queue: task.queue,
        description: text('description', task.description),
        dataJson: dataToWire(task),
        priority: wholeNumber('priority', task.priority),
        maxAttempts: wholeNumber('maxAttempts', task.maxAttempts),
        idempotencyKey: text('idempotencyKey', task.idempotencyKey) || randomUUID(),
        agent,
      };
      return fromWire(await channel.call(taskService.CreateTask, () => request, { signal }));
    },

    async claim({ queue, id, ttlMs, waitMs = 0, agent, signal } = {}) {
      if (id === 0) throw new PostriderError('invalid', 'Task ids start at 1');
      const identity = { idempotencyKey: randomUUID(), agent };
      const wanted = { ...identity, queue, taskId: wholeNumber('id', id), ttl: duration('ttlMs', ttlMs) };
      try {
        const response = await channel.callUntil(
          taskService.ClaimTask,
          (leftMs) => ({ ...wanted, wait: duration('waitMs', leftMs) }),
          { signal, waitMs, isDone: ({ task }) => task !== null },
        );
        return response.task ? { ...fromWire(response), lease: response.lease } : undefined;
      } catch (error) {
        // A task may have been on its way to us. Should this fail too, its lease runs out.
        if (hasCode(error, 'cancelled')) {
          await within(new Scope([], 2000), (patience) =>
            channel
              .call(taskService.AbandonClaim, () => identity, { signal: patience })
              .catch(() => undefined),
          );
        }
        throw error;
      }
    },

    async renew(task, { ttlMs, signal } = {}) {
      const request = { ...held(task), ttl: duration('ttlMs', ttlMs) };
      return fromWire(await channel.call(taskService.RenewLease, () => request, { signal }));
    },

    async complete(task, { result, signal } = {}) {
      const request = { ...held(task), result: text('result', result) };
      return fromWire(await channel.call(taskService.CompleteTask, () => request, { signal }));
    },

    async fail(task, { reason, signal } = {}) {
      const request = { ...held(task), reason: text('reason', reason) };
      return fromWire(await channel.call(taskService.FailTask, () => request, { signal }));
    },

    async release(task, options) {
      return fromWire(await channel.call(taskService.ReleaseTask, () => held(task), options));
    },

    async get(id, options) {
      return fromWire(
        await channel.call(taskService.GetTask, () => ({ taskId: wholeNumber('id', id) }), options),
      );
    },

    async *list({ queue, status, signal } = {}) {
      const request = { queue, status: status && taskStatusCodec.encode(status), pageToken: '' };
      do {
        const page = await channel.call(taskService.ListTasks, () => request, { signal });
        for (const task of page.tasks) yield fromWire({ task });
        request.pageToken = page.nextPageToken;
      } while (request.pageToken);
    },
  };
}
