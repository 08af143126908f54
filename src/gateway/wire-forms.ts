import type { Board } from '../board/board.js';
import type { Message } from '../core/message.js';
import type { Task } from '../core/task.js';
import type { Message as WireMessage } from '../rpc/generated/postrider/v1/Message.js';
import type { Task as WireTask } from '../rpc/generated/postrider/v1/Task.js';
import { kindCodec, taskStatusCodec, wireTimestamp } from '../rpc/wire-values.js';

/** A file can hold half a surrogate pair, at which a strict protobuf client would refuse the whole stream. */
export function wireMessage(message: Message, team: string, to: string): WireMessage {
  const {
    id,
    from,
    recipients = [to],
    kind,
    priority,
    createdAt,
    replyTo,
    attachments,
    commit,
    content,
  } = message;
  const head = { id, team, from, to, recipients, priority, createdAt: wireTimestamp(createdAt) };
  const texts = {
    body: content.body.toWellFormed(),
    dataJson: content.data?.toWellFormed(),
    replyTo: replyTo?.toWellFormed(),
  };
  return { ...head, ...texts, attachments, commit, kind: kindCodec.encode(kind) };
}

/** Names each field, so that the lease's secret cannot slip out. */
export function wireTask(task: Task, { index: { dependencies } }: Board): WireTask {
  const { id, queue, subject, description, priority, owner, attempts, maxAttempts, fence, result, errors } =
    task;
  const { blockedBy, runAnyway, exitCode, feedback, questions, createdBy } = task;
  const isBlocked = task.status === 'pending' && blockedBy.length > 0;
  return {
    ...{ id, queue, subject, description, priority, owner, attempts, maxAttempts, fence, result, errors },
    ...{ blockedBy, runAnyway, exitCode, feedback, questions, createdBy },
    ...(isBlocked && {
      openBlockers: dependencies.openBlockers(task),
      deadBlockers: dependencies.deadBlockers(task),
    }),
    dataJson: task.data,
    status: taskStatusCodec.encode(task.status),
    messageId: task.mail?.id,
    attachments: task.attachments,
    commit: task.commit,
    nativeLayout: task.mail?.native?.layout,
    nativeText: task.mail?.native?.text.toWellFormed(),
    createdAt: wireTimestamp(task.createdAt),
    updatedAt: wireTimestamp(task.updatedAt),
  };
}
