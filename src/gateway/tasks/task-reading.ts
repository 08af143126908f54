import { followEvents } from '../../board/events.js';
import { awaitTasks, listTasks } from '../../board/queries.js';
import { MIB } from '../../core/mail/limits.js';
import { validate } from '../../core/validate.js';
import { wireTimestamp } from '../../rpc/wire-values.js';
import type { TaskServiceHandlers } from '../../rpc/generated/postrider/v1/TaskService.js';
import type { Calls } from '../server/calls.js';
import { assertMayWaitForAll, assertMayUseQueue, taskTokenDenied, mayUseQueue } from '../auth/permissions.js';
import { assertQueue, getSchema, listSchema, waitSchema, watchSchema, openBoard } from './task-requests.js';
import { countAsOnline } from '../auth/caller.js';
import { wireTask } from '../server/response-fields.js';

/** Under the 4 MiB that gRPC clients take by default. */
const PAGE_BYTES = 3 * MIB;

export function readingHandlers(
  calls: Calls,
): Pick<TaskServiceHandlers, 'GetTask' | 'ListTasks' | 'WaitForTasks' | 'WatchTasks' | 'ListQueues'> {
  return {
    GetTask: calls.unary(async (request, caller) => {
      const { board } = await openBoard(caller, [request.taskId]);
      const { taskId } = validate(getSchema, request);
      const ownId = caller.principal.task?.id ?? taskId;
      if (ownId !== taskId) throw taskTokenDenied(ownId);
      const task = await board.get(taskId);
      if (task.blockedBy.length > 0) await board.catchUp();
      return { task: wireTask(task, board) };
    }),

    ListTasks: calls.unary(async (request, caller) => {
      const { board } = await openBoard(caller);
      const { pageSize, pageToken, ...filter } = validate(listSchema, request);
      const { grant } = caller.principal;
      if (filter.queue) assertMayUseQueue(grant, filter.queue);
      const { tasks, lastId } = await listTasks(
        board,
        { ...filter, among: grant.queues },
        { afterId: pageToken, size: pageSize },
      );
      // A removed queue's finished tasks can still be listed.
      if (filter.queue && !pageToken && tasks.length === 0) await assertQueue(caller, filter.queue);
      let bytes = 0;
      const page = tasks.filter(
        (task, index) => (bytes += Buffer.byteLength(JSON.stringify(task))) < PAGE_BYTES || index === 0,
      );
      const nextAfter = page.length < tasks.length ? page.at(-1)?.id : lastId;
      return { tasks: page.map((task) => wireTask(task, board)), nextPageToken: nextAfter?.toString() };
    }),

    WaitForTasks: calls.unary(async (request, caller) => {
      const { board } = await openBoard(caller, request.taskIds);
      const { taskIds: ids, queue, wait: waitMs } = validate(waitSchema, request);
      if (ids.length === 0) assertMayWaitForAll(caller.principal.grant, queue);
      if (queue) await assertQueue(caller, queue);
      countAsOnline(caller);
      return awaitTasks(board, { ids, queue, waitMs }, caller.signal);
    }),

    WatchTasks: calls.stream(async (request, caller, write) => {
      const { board } = await openBoard(caller, request.taskIds);
      const { taskIds, queue, resumeToken } = validate(watchSchema, request);
      if (queue && !resumeToken) await assertQueue(caller, queue);
      countAsOnline(caller);
      const ids = new Set(taskIds);
      await board.runStream(caller.signal, async (signal) => {
        for await (const update of followEvents(caller.session.board, resumeToken, signal)) {
          if ('caughtUpTo' in update) {
            await write({ resumeToken: `${update.caughtUpTo.epoch}.${update.caughtUpTo.revision}` });
          } else if (
            mayUseQueue(caller.principal.grant, update.task.queue) &&
            (queue ?? update.task.queue) === update.task.queue &&
            (ids.size === 0 || ids.has(update.task.id))
          ) {
            const task = wireTask(update.task, board);
            for (const { type, number, by, at = update.task.updatedAt } of update.events) {
              await write({ event: { type, number, by, at: wireTimestamp(at), task } });
            }
          }
        }
      });
    }),

    ListQueues: calls.unary(async (_request, caller) => {
      const { board } = await openBoard(caller);
      const names = (await caller.session.refreshRoster()).record.queues
        .filter((name) => mayUseQueue(caller.principal.grant, name))
        .sort();
      await board.catchUp();
      return { queues: names.map((name) => ({ name, ...board.index.countsOf(name) })) };
    }),
  };
}
