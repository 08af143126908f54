// Between mail and tasks: the task that mail to a queue becomes, and the mail that tells how it ended.
import { PostriderError } from '../errors.js';
import { HANDED_TASK_PREFIX, hasPrefix } from '../mail/message-id.js';
import type { Mail } from '../mail/message.js';
import { POSTMASTER } from '../team/names.js';
import { assertFitsTask, DEFAULT_ATTEMPTS, type TaskDraft, type OwedMail, type StoredTask } from './task.js';
import { shortened } from '../text/text.js';
import type { Kind } from '../vocabulary.js';
import { howToGetOutputs } from './code-text.js';
import type { SpawnRecord } from './spawn.js';

const NOT_WORK: Kind[] = ['idle', 'notice', 'shutdown_request', 'shutdown_response'];

export function assertCanBecomeTask({ kind, content }: Pick<Mail, 'kind' | 'content'>, queue: string): void {
  if (NOT_WORK.includes(kind)) {
    throw new PostriderError('invalid', `"${queue}" is a queue, and mail of the kind ${kind} is for agents`);
  }
  assertFitsTask(`Mail to the queue "${queue}"`, content.body, content.data, content.native?.text);
}

export function taskFrom(message: Mail, { queue, origin }: { queue: string; origin: string }): TaskDraft {
  assertCanBecomeTask(message, queue);
  const { id, from, priority, attachments, commit, content } = message;
  const firstLine = /\S[^\r\n]*/.exec(content.body)?.[0].trimEnd() ?? `Message from ${from}`;
  return {
    ...{ queue, subject: shortened(firstLine, 200), description: content.body.toWellFormed() },
    ...{
      data: content.data?.toWellFormed(),
      priority,
      maxAttempts: DEFAULT_ATTEMPTS,
      blockedBy: [],
      runAnyway: false,
    },
    ...{ attachments, commit, createdBy: from, mail: { id, to: queue, origin, native: content.native } },
  };
}

export function owedMessage(task: StoredTask, { about, to }: OwedMail): Omit<Mail, 'id'> {
  const { id, queue, subject, status, owner, exitCode, priority, updatedAt: createdAt } = task;
  const facts = { id, queue, subject, status, owner, exitCode };
  if (about === 'recall') {
    const change =
      status === 'cancelled'
        ? `was ${task.removed ?? status}`
        : `is no longer yours${owner ? `: ${owner} has it` : ''}`;
    const body = `Task ${id} (${subject}) ${change}. Stop working on it.`;
    const content = { body, data: JSON.stringify({ task: facts }) };
    return { from: POSTMASTER, kind: 'notice', priority: 0, createdAt, content };
  }
  const { outputs } = task;
  const files = outputs && { commit: outputs.commit, artifacts: outputs.artifacts.map(({ name }) => name) };
  const data = JSON.stringify({
    task: { ...facts, ...files },
    agent: task.spawn?.name,
    ...(status !== 'completed' && { failed: true }),
  });
  if (task.mail && to === task.createdBy) {
    const body = withAdvice(task, (status === 'completed' && task.result) || endingText(task));
    const { to: from, id: replyTo } = task.mail;
    return { from, kind: 'response', priority, createdAt, replyTo, content: { body, data } };
  }
  const content = { body: withAdvice(task, endingText(task)), data };
  return status === 'completed' && queue
    ? { from: queue, kind: 'response', priority, createdAt, content }
    : { from: POSTMASTER, kind: 'notice', priority, createdAt, content };
}

function endingText(task: StoredTask): string {
  const { id, subject, status, owner = '', result = '', errors, attempts, removed, spawn } = task;
  if (spawn) return agentEndingText(task, spawn);
  if (status === 'completed')
    return `Task ${id} (${subject}) was completed by ${owner}.\n\n${result}`.trimEnd();
  if (status !== 'failed') return `Task ${id} (${subject}) was ${removed ?? status}.`;
  return `Task ${id} (${subject}) failed after ${attempts} attempt(s): ${errors.at(-1)?.reason ?? ''}`;
}

function agentEndingText(
  { id, status, result = '', errors, removed }: StoredTask,
  spawn: SpawnRecord,
): string {
  const agent = `The agent ${spawn.name} on host ${spawn.host} (task ${id})`;
  if (status === 'failed')
    return `${agent} ${spawn.hasStarted ? 'has failed' : 'did not start'}: ${errors.at(-1)?.reason ?? ''}`;
  if (spawn.stoppedBy) return `${agent} was stopped by ${spawn.stoppedBy}.\n\n${result}`.trimEnd();
  return status === 'completed'
    ? `${agent} has exited with code 0.\n\n${result}`.trimEnd()
    : `${agent} was ended, because its task was ${removed ?? status}.`;
}

/** Tells an agent how to get what the mail cannot hold. */
function withAdvice(task: StoredTask, body: string): string {
  const { id, code, outputs, attempts } = task;
  if (!(code ?? outputs) || attempts === 0) return body;
  const advice = [
    outputs && howToGetOutputs(task),
    !task.spawn?.isClient && `"postrider task logs ${id}" shows its output.`,
  ];
  return `${body.trimEnd()}\n\n${advice.filter(Boolean).join(' ')}`.trimEnd();
}

/** Whether it is the reply by which an agent finishes a task that its relay has handed to it. */
export function finishesHandedTask({ kind, replyTo }: Pick<Mail, 'kind' | 'replyTo'>): boolean {
  return hasPrefix(replyTo, HANDED_TASK_PREFIX) && ['message', 'response', 'task'].includes(kind);
}
