import { PostriderError } from '../core/errors.js';
import { MIB } from '../core/limits.js';
import * as rules from '../core/task.js';
import type { Task } from '../core/task.js';
import { quoted } from '../core/text.js';
import { validate } from '../core/validate.js';
import { digestOf } from '../identity/secrets.js';
import type { Task as WireTask } from '../rpc/generated/postrider/v1/Task.js';
import type { TaskServiceHandlers } from '../rpc/generated/postrider/v1/TaskService.js';
import { taskStatusCodec, wireTimestamp } from '../rpc/wire-values.js';
import type { Call, Calls } from './calls.js';
import { dataIn } from './request-fields.js';
import * as schemas from './task-requests.js';
import { agentOf, type Caller, type Teams } from './teams.js';

/** Under the 4 MiB that gRPC clients take by default. */
const PAGE_BYTES = 3 * MIB;

/** Names each field, so that the lease's secret cannot slip out. */
function toWire(task: Task): WireTask {
  const { id, queue, subject, description, priority, owner, attempts, maxAttempts, fence, result, errors } =
    task;
  return {
    ...{ id, queue, subject, description, priority, owner, attempts, maxAttempts, fence, result, errors },
    dataJson: task.data,
    status: taskStatusCodec.encode(task.status),
    createdBy: task.createdBy,
    createdAt: wireTimestamp(task.createdAt),
    updatedAt: wireTimestamp(task.updatedAt),
  };
}

async function assertQueue({ session }: Caller, queue: string): Promise<void> {
  if (await session.rosterAllows(({ record }) => record.queues.includes(queue))) return;
  const known = session.roster().record.queues.join(', ');
  throw new PostriderError(
    'not_found',
    `There is no queue ${quoted(queue)}. Queues: ${known}. See "postrider queue add"`,
  );
}

export function taskHandlers(calls: Calls, teams: Teams): TaskServiceHandlers {
  async function open(call: Call) {
    const caller = await teams.authenticate(call);
    return { caller, ...(await caller.boards.view(call.signal)) };
  }

  return {
    CreateTask: calls.unary(async (request, call) => {
      const { caller, board } = await open(call);
      const { dataJson, idempotencyKey: key, ...fields } = validate(schemas.createSchema, request);
      const data = dataIn(dataJson, caller.session.roster().record.limits);
      const createdBy = await agentOf(caller, request.agent);
      await assertQueue(caller, fields.queue);
      const { queue, subject, description, priority, maxAttempts } = fields;
      const digest = digestOf(queue, subject, description, data, priority, maxAttempts);
      const creation = key === undefined ? undefined : { key: digestOf(createdBy, key), digest };
      return { task: toWire(await board.create({ ...fields, data, createdBy, creation })) };
    }),

    ClaimTask: calls.unary(async (request, call) => {
      const { caller, claims } = await open(call);
      const { queue, taskId, ttl, wait, idempotencyKey } = validate(schemas.claimSchema, request);
      const owner = await agentOf(caller, request.agent);
      if (!taskId) await assertQueue(caller, queue);
      const wanted = taskId ? { id: taskId } : { queue };
      const key = idempotencyKey && digestOf(owner, idempotencyKey);
      const task = await claims.claim({ wanted, owner, ttlMs: ttl, waitMs: wait, key }, caller.signal);
      if (task) return { task: toWire(task), lease: task.lease?.secret };
      caller.signal.throwIfAborted();
      return {};
    }),

    AbandonClaim: calls.unary(async (request, call) => {
      const { caller, claims } = await open(call);
      const { idempotencyKey } = validate(schemas.abandonSchema, request);
      await claims.abandon(digestOf(await agentOf(caller, request.agent), idempotencyKey));
      return {};
    }),

    RenewLease: calls.unary(async (request, call) => {
      const { board } = await open(call);
      const { taskId, lease, ttl } = validate(schemas.renewSchema, request);
      return { task: toWire(await board.change(taskId, (task) => rules.renew(task, lease, ttl))) };
    }),

    CompleteTask: calls.unary(async (request, call) => {
      const { board } = await open(call);
      const { taskId, lease, result } = validate(schemas.completeSchema, request);
      return { task: toWire(await board.change(taskId, (task) => rules.complete(task, lease, result))) };
    }),

    FailTask: calls.unary(async (request, call) => {
      const { board } = await open(call);
      const { taskId, lease } = validate(schemas.leaseSchema, request);
      return { task: toWire(await board.change(taskId, (task) => rules.fail(task, lease, request.reason))) };
    }),

    ReleaseTask: calls.unary(async (request, call) => {
      const { board } = await open(call);
      const { taskId, lease } = validate(schemas.leaseSchema, request);
      return { task: toWire(await board.change(taskId, (task) => rules.release(task, lease))) };
    }),

    GetTask: calls.unary(async (request, call) => {
      const { board } = await open(call);
      return { task: toWire(await board.get(validate(schemas.getSchema, request).taskId)) };
    }),

    ListTasks: calls.unary(async (request, call) => {
      const { caller, board } = await open(call);
      const { pageSize, pageToken, ...filter } = validate(schemas.listSchema, request);
      const { tasks, lastId } = await board.list(filter, { afterId: pageToken, size: pageSize });
      // A removed queue's finished tasks can still be listed.
      if (filter.queue && !pageToken && tasks.length === 0) await assertQueue(caller, filter.queue);
      let bytes = 0;
      const page = tasks.filter(
        (task, index) => (bytes += Buffer.byteLength(JSON.stringify(task))) < PAGE_BYTES || index === 0,
      );
      const nextAfter = page.length < tasks.length ? page.at(-1)?.id : lastId;
      return { tasks: page.map(toWire), nextPageToken: nextAfter?.toString() };
    }),

    ListQueues: calls.unary(async (_request, call) => {
      const { caller, board } = await open(call);
      const names = (await caller.session.refreshRoster()).record.queues.toSorted();
      return {
        queues: await Promise.all(
          names.map(async (name) => ({ name, ...(await board.countUnfinished(name)) })),
        ),
      };
    }),
  };
}
