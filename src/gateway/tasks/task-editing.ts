import { holderOfAttachments } from '../../board/maintenance/task-notifier.js';
import { updateTask } from '../../board/update-task.js';
import { newGroup } from '../../core/mail/message-id.js';
import { cancel, remove, retry } from '../../core/task/edits.js';
import { assertFitsTask } from '../../core/task/task.js';
import { validate } from '../../core/validate.js';
import { digestOf, groupFrom } from '../../identity/secrets.js';
import { assertUploaded, attachmentsIn, contentsOf } from '../mail/named-uploads.js';
import type { TaskServiceHandlers } from '../../rpc/generated/postrider/v1/TaskService.js';
import type { Calls } from '../server/calls.js';
import { dataIn } from '../server/request-fields.js';
import {
  assertQueue,
  createSchema,
  getSchema,
  retrySchema,
  updateSchema,
  openBoard,
} from './task-requests.js';
import { agentOf, type Caller } from '../auth/caller.js';
import { wireTask } from '../server/response-fields.js';
import { PostriderError } from '../../core/errors.js';
import type { CreateTaskRequest__Output as CreateTaskRequest } from '../../rpc/generated/postrider/v1/CreateTaskRequest.js';
import type { Task as WireTask } from '../../rpc/generated/postrider/v1/Task.js';
import { codeIn, type GivenCode, holdCode, keyedPartOf } from './task-files.js';
import { ifMayStop } from '../spawns/spawn-access.js';

async function createTask(
  request: CreateTaskRequest,
  caller: Caller,
  sent?: GivenCode,
): Promise<{ task: WireTask }> {
  const { board } = await openBoard(caller);
  const { idempotencyKey: key, ...fields } = validate(createSchema, request);
  assertFitsTask('The description with the data', fields.description, request.dataJson);
  const data = dataIn(request.dataJson, caller.session.roster().record.limits);
  const attachments = attachmentsIn(request);
  const createdBy = await agentOf(caller, request.agent);
  await assertQueue(caller, fields.queue);
  const { queue, subject, description, priority, maxAttempts, blockedBy, runAnyway } = fields;
  const digest = digestOf(
    queue,
    subject,
    description,
    data,
    priority,
    maxAttempts,
    blockedBy,
    runAnyway,
    contentsOf(attachments),
    ...keyedPartOf(sent),
  );
  const creation = key === undefined ? undefined : { key: digestOf(createdBy, key), digest };
  const holdName = attachments && (creation ? groupFrom(creation.key) : newGroup());
  const isRepeat = creation !== undefined && board.index.createdWith(creation.key) !== undefined;
  if ((attachments ?? sent) && !isRepeat) await board.assertBlockersExist(blockedBy);
  if (attachments && !isRepeat) await assertUploaded(caller.session, attachments);
  const code = sent && (await holdCode(caller.session, sent, creation?.key ?? newGroup(), { isRepeat }));
  if (attachments && !isRepeat)
    await caller.session.attachments.hold(attachments, holderOfAttachments({ holdName }));
  const task = await board.create({
    ...fields,
    data,
    attachments,
    holdName,
    code,
    createdBy,
    creation,
    // A gateway of an earlier release knows only `reportTo`.
    ...(request.mailEnding && { mailEnding: true, reportTo: createdBy }),
  });
  return { task: wireTask(task, board) };
}

export function editingHandlers(
  calls: Calls,
): Pick<
  TaskServiceHandlers,
  'CreateTask' | 'CreateCodeTask' | 'UpdateTask' | 'CancelTask' | 'RetryTask' | 'DeleteTask'
> {
  return {
    CreateTask: calls.unary((request, caller) => createTask(request, caller)),

    CreateCodeTask: calls.unary(async (request, caller) => {
      if (!request.task) throw new PostriderError('invalid', '"task" is missing');
      return createTask(request.task, caller, codeIn(request));
    }),

    UpdateTask: calls.unary(async (request, caller) => {
      const { board } = await openBoard(caller, [request.taskId]);
      const { taskId, ...changes } = validate(updateSchema, request);
      const { dataJson } = request;
      const data =
        dataJson === undefined
          ? undefined
          : (dataIn(dataJson, caller.session.roster().record.limits) ?? null);
      const by = await agentOf(caller, request.agent);
      if (changes.queue) await assertQueue(caller, changes.queue);
      return { task: wireTask(await updateTask(board, taskId, { ...changes, data }, by), board) };
    }),

    CancelTask: calls.unary(async (request, caller) => {
      const { board } = await openBoard(caller, [request.taskId]);
      const { taskId } = validate(getSchema, request);
      const by = await agentOf(caller, request.agent);
      const cancelled = await board.change(taskId, (task) => cancel(ifMayStop(caller, task, by), by));
      return { task: wireTask(cancelled, board) };
    }),

    RetryTask: calls.unary(async (request, caller) => {
      const { board } = await openBoard(caller, [request.taskId]);
      const { taskId, idempotencyKey } = validate(retrySchema, request);
      const by = await agentOf(caller, request.agent);
      const { queue } = await board.get(taskId);
      if (queue) await assertQueue(caller, queue);
      const key = idempotencyKey && digestOf(by, idempotencyKey);
      return { task: wireTask(await board.change(taskId, (task) => retry(task, by, key)), board) };
    }),

    DeleteTask: calls.unary(async (request, caller) => {
      const { board } = await openBoard(caller, [request.taskId]);
      const { taskId } = validate(getSchema, request);
      const by = await agentOf(caller, request.agent);
      await board.changeEvenIfRemoved(taskId, (task) => remove(ifMayStop(caller, task, by), 'deleted', by));
      return {};
    }),
  };
}
