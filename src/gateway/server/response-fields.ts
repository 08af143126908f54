import type { Board } from '../../board/board.js';
import { wellFormedJson } from '../../core/text/json-text.js';
import type { Mail } from '../../core/mail/message.js';
import type { StoredTask } from '../../core/task/task.js';
import type { Agent } from '../../core/vocabulary.js';
import type { Agent as WireAgent } from '../../rpc/generated/postrider/v1/Agent.js';
import type { Message as WireMessage } from '../../rpc/generated/postrider/v1/Message.js';
import type { Task as WireTask } from '../../rpc/generated/postrider/v1/Task.js';
import { wireSession } from '../../rpc/session-values.js';
import {
  agentStateCodec,
  kindCodec,
  SHORT_TEXT,
  taskStatusCodec,
  wireTimestamp,
} from '../../rpc/wire-values.js';

export function wireMessage(message: Mail, team: string, to: string): WireMessage {
  const { id, from, recipients = [to], kind, priority, createdAt } = message;
  const { replyTo, attachments, commit, content } = message;
  const head = { id, team, from, to, recipients, priority, createdAt: wireTimestamp(createdAt) };
  const texts = { body: content.body, dataJson: content.data, replyTo };
  return { ...head, ...texts, attachments, commit, kind: kindCodec.encode(kind) };
}

/** Names each field, so that the lease's secret cannot leak. */
export function wireTask(task: StoredTask, { index: { dependencies } }: Board): WireTask {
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
    code: task.code,
    outputs: task.outputs,
    spawn: task.spawn,
    nativeLayout: task.mail?.native?.layout,
    nativeText: task.mail?.native && wellFormedJson(task.mail.native.text),
    createdAt: wireTimestamp(task.createdAt),
    updatedAt: wireTimestamp(task.updatedAt),
  };
}

function textLengthOf(task: WireTask): number {
  const { description, dataJson, result, feedback, nativeText, errors = [] } = task;
  const texts = [description, dataJson, result, feedback, nativeText, ...errors.map(({ reason }) => reason)];
  return texts.reduce((sum, text) => sum + (text?.length ?? 0), 0);
}

/** Leaves out long texts, so that on a slow link the answer arrives before its leases expire. */
export function abridged(tasks: WireTask[]): WireTask[] {
  if (tasks.reduce((sum, task) => sum + textLengthOf(task), 0) <= SHORT_TEXT) return tasks;
  const none = { description: '', dataJson: '', result: '', feedback: '', nativeText: '', errors: [] };
  return tasks.map((task) =>
    textLengthOf(task) > SHORT_TEXT / 16 ? { ...task, ...none, abridged: true } : task,
  );
}

export function wireAgent({ state, since, session, ...agent }: Agent): WireAgent {
  return {
    ...agent,
    state: agentStateCodec.encode(state),
    since: since === undefined ? null : wireTimestamp(since),
    session: session && wireSession(session),
  };
}
