import { randomUUID } from 'node:crypto';
import { SECOND } from '../../core/text/duration.js';
import { hasCode, PostriderError } from '../../core/errors.js';
import { aborted, pause, Scope, within } from '../../platform/async/abort.js';
import type { ClaimedTask__Output as WireClaim } from '../../rpc/generated/postrider/v1/ClaimedTask.js';
import { taskService } from '../../rpc/services.js';
import type { Channel } from '../transport/channel.js';
import { duration, text, wholeNumber } from '../fields.js';
import { taskFromWire } from './task-fields.js';
import type { ClaimedTask, ClaimOptions, TaskLease, Tasks } from './task-types.js';

/** Most tasks that are over sooner need no call that watches them. */
const WATCH_AFTER_MS = 200;
const LEASE_ENDED = ['lease_lost', 'not_found', 'unauthenticated', 'denied', 'invalid', 'cancelled'] as const;

/** Calls `ClaimTask`. Every repeat has the same idempotency key, so it gets the same leases. */
export async function claim(
  channel: Channel,
  tasks: Tasks,
  options: ClaimOptions,
  batch: boolean,
): Promise<ClaimedTask[]> {
  const { queue, id, instance, ttlMs, waitMs = 0, stopWhenEmpty, takesCode, agent, signal } = options;
  if (id === 0) throw new PostriderError('invalid', 'Task ids start at 1');
  const identity = {
    idempotencyKey: text('idempotencyKey', options.idempotencyKey) || randomUUID(),
    agent,
    instance,
  };
  const wanted = {
    ...identity,
    queue,
    taskId: wholeNumber('id', id),
    ttl: duration('ttlMs', ttlMs),
    batch,
    stopWhenEmpty,
    takesCode,
    abridge: true,
  };
  const waitEndsAt = performance.now() + waitMs;
  let tries = 0;
  try {
    const response = await channel.callUntil(
      taskService.ClaimTask,
      (leftMs) => ({
        ...wanted,
        firstTry: tries++ === 0 && !options.idempotencyKey,
        wait: duration('waitMs', leftMs),
      }),
      { signal, waitMs, isUrgent: true, isDone: ({ task, empty }) => task !== null || empty },
    );
    const claims = response.task ? [response, ...response.others] : [];
    const whole = claims.some(({ task }) => task?.abridged)
      ? await withTexts(channel, tasks, claims, options)
      : claims;
    if (claims.length > 0 && whole.length === 0) {
      const leftMs = Math.max(0, waitEndsAt - performance.now());
      return await claim(channel, tasks, { ...options, waitMs: leftMs }, batch);
    }
    return whole.map((claimed) => ({ ...taskFromWire(claimed), lease: claimed.lease }));
  } catch (error) {
    // A task may have been on its way to us. Should this fail too, its lease runs out.
    if (hasCode(error, 'cancelled')) {
      await within(new Scope([], 2000), (timeout) =>
        channel
          .call(taskService.AbandonClaim, () => identity, { signal: timeout, isUrgent: true })
          .catch(() => undefined),
      );
    }
    throw error;
  }
}

/** Fetches the texts that a claim's answer has left out, and keeps its leases for as long as that takes. */
function withTexts(
  channel: Channel,
  tasks: Tasks,
  claims: WireClaim[],
  { ttlMs = 30 * SECOND, signal }: ClaimOptions,
): Promise<WireClaim[]> {
  return within(channel.scope(signal), async (fetching) => {
    const whole = claims.map(async ({ task, lease }) => {
      if (!task) return [];
      keep(tasks, { id: task.id, lease }, { signal: fetching, ttlMs });
      if (!task.abridged) return [{ task, lease }];
      const read = await channel
        .call(taskService.GetTask, () => ({ taskId: task.id }), { signal: fetching })
        .catch((error: unknown) => {
          if (!hasCode(error, 'not_found')) throw error;
        });
      // It was deleted meanwhile.
      if (!read?.task) return [];
      const { description, dataJson, result, errors, feedback, nativeText } = read.task;
      return [{ task: { ...task, description, dataJson, result, errors, feedback, nativeText }, lease }];
    });
    return (await Promise.all(whole)).flat();
  });
}

/**
 * Renews until the gateway says that the lease has ended. No local timer decides that, since a gateway that
 * restarts gives every lease its whole time again.
 */
export function keep(
  tasks: Tasks,
  task: TaskLease,
  { signal, ttlMs }: { signal: AbortSignal; ttlMs: number },
): AbortSignal {
  const lost = new AbortController();
  const keeping = new Scope([signal, lost.signal]);
  const until = { signal: keeping.signal, abridge: true };

  async function repeat(firstPauseMs: number, step: () => Promise<number>): Promise<void> {
    await pause(firstPauseMs, keeping.signal);
    while (!keeping.signal.aborted) {
      const pauseMs = await step().catch((error: unknown) => {
        if (hasCode(error, ...LEASE_ENDED) && !keeping.signal.aborted) lost.abort(error);
        return Math.min(ttlMs / 10, 1000);
      });
      await pause(pauseMs, keeping.signal);
    }
  }
  void repeat(ttlMs / 3, async () => {
    const startedAt = performance.now();
    await tasks.renew(task, { ...until, ttlMs });
    return Math.max(0, ttlMs / 3 - (performance.now() - startedAt));
  });
  // So that a cancellation is noticed at once, and not at the next renewal.
  void repeat(WATCH_AFTER_MS, async () => {
    await tasks.wait({ ...until, ids: [task.id] });
    await tasks.renew(task, until);
    return 1000;
  });
  void aborted(keeping.signal).then(keeping.end);
  return lost.signal;
}
