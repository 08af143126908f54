import type { Board } from '../board/board.js';
import type { Message } from '../core/message.js';
import type { Task } from '../core/task.js';
import type { Agent } from '../core/vocabulary.js';
import type { Agent as WireAgent } from '../rpc/generated/postrider/v1/Agent.js';
import type { Message as WireMessage } from '../rpc/generated/postrider/v1/Message.js';
import type { Task as WireTask } from '../rpc/generated/postrider/v1/Task.js';
import { agentStateCodec, kindCodec, taskStatusCodec, wireTimestamp } from '../rpc/wire-values.js';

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
  const isBlocked = task.status === 'pending' && task.blockedBy.length > 0;
  return {
    id: task.id,
    queue: task.queue,
    subject: task.subject,
    description: task.description,
    priority: task.priority,
    owner: task.owner,
    attempts: task.attempts,
    maxAttempts: task.maxAttempts,
    fence: task.fence,
    result: task.result,
    errors: task.errors,
    blockedBy: task.blockedBy,
    runAnyway: task.runAnyway,
    exitCode: task.exitCode,
    feedback: task.feedback,
    questions: task.questions,
    createdBy: task.createdBy,
    openBlockers: isBlocked ? dependencies.openBlockers(task) : undefined,
    deadBlockers: isBlocked ? dependencies.deadBlockers(task) : undefined,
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

export function wireAgent({ state, since, summary, ...agent }: Agent): WireAgent {
  return {
    ...agent,
    state: agentStateCodec.encode(state),
    summary: summary?.toWellFormed(),
    since: since === undefined ? null : wireTimestamp(since),
  };
}
