import { z } from 'zod';
import type { Task } from '../../client/tasks/task-types.js';
import { hasCode, messageOf } from '../../core/errors.js';
import { DEFAULT_QUEUE } from '../../core/team/names.js';
import { TASK_STATUSES } from '../../core/vocabulary.js';
import type { ToolCall } from '../call.js';
import type { SessionMember } from '../member.js';
import { ToolError } from '../text/guidance.js';
import { PAGE_SIZE, pageOf, PEER_NOTE, section, sizeOf } from '../text/peer-text.js';
import { taskHeading, taskSummary, taskText } from '../text/task-text.js';
import { attachmentsField, codeField, codeReport, defineTool, offsetField } from './tool.js';
import { plainOutput } from '../../core/text/log-text.js';

const idField = z.int().min(1);
const LOG_CHARACTERS = 3000;
const queueField = z.string().min(1).optional();

/** Of the last attempt, unless the result says the same. */
async function endOfLog(
  { id, fence, result }: Task,
  { client }: SessionMember,
  { signal }: ToolCall,
): Promise<string> {
  if (fence === 0) return '';
  let end = '';
  try {
    for await (const { text } of client.tasks.logs(id, { fromFence: fence, signal }))
      end = (end + text).slice(-LOG_CHARACTERS);
  } catch (error) {
    if (!hasCode(error, 'unsupported')) throw error;
  }
  return result === end ? '' : plainOutput(end).trimEnd();
}

async function shown(task: Task, offset: number, member: SessionMember, call: ToolCall): Promise<string> {
  // A board that starts afresh uses its ids again.
  const folder = `task-${task.id}-${Date.parse(task.createdAt).toString(36)}`;
  const files = await member.files
    .save(folder, task.attachments, call)
    .catch((error: unknown) => section('Its attachments cannot be saved:', messageOf(error)));
  const text = taskText(task, [
    ...section('The end of its output:', await endOfLog(task, member, call)),
    ...(files ?? ['Its attachments are still on their way: call task_show for them.']),
  ]);
  const page = pageOf(text, offset, (next) => `call task_show with id ${task.id} and offset ${next}`);
  return `${PEER_NOTE}\n\n${page}`;
}

export const taskAdd = defineTool({
  name: 'task_add',
  title: 'Add a task',
  description:
    "Put a task on the team's board, for an agent or a runner to claim. Its result comes to you as mail.",
  input: {
    subject: z.string().min(1).describe('One line'),
    description: z.string().optional().describe('All that the worker needs to know'),
    queue: queueField.describe(`Default: ${DEFAULT_QUEUE}`),
    blocked_by: z.array(idField).optional().describe('Tasks that must be completed first'),
    run_anyway: z.boolean().optional().describe('Start even if one of those fails'),
    priority: z.int().min(0).max(99).optional().describe('0 is first. Default: 50'),
    max_attempts: z.int().min(1).max(100).optional().describe('Default: 3'),
    data: z.string().optional().describe('JSON text, for a runner'),
    attachments: attachmentsField,
    code: codeField.describe("Send the project's files as they are now, for a runner that takes code"),
  },
  async run(input, member, call) {
    const { subject, description, queue, priority } = input;
    const task = {
      ...{ subject, description, queue, priority, dataJson: input.data, mailEnding: true },
      ...{ blockedBy: input.blocked_by, runAnyway: input.run_anyway, maxAttempts: input.max_attempts },
      attachments: await member.attachable(input.attachments),
      codeFrom: input.code ? member.projectFolder() : undefined,
    };
    const sent = codeReport();
    const added = await member.retryKeys.run(task, call, (idempotencyKey) =>
      member.client.tasks.create(
        { ...task, idempotencyKey },
        { ...sent, codeMayChange: true, signal: call.signal },
      ),
    );
    return `Added. ${taskHeading(added)}. Its result will come as mail.${sent.text()}`;
  },
});

export const taskList = defineTool({
  name: 'task_list',
  title: 'List tasks',
  description: "List the board's tasks, oldest first.",
  isReadOnly: true,
  input: {
    queue: queueField,
    status: z.enum(TASK_STATUSES).optional(),
    owner: z.string().min(1).optional(),
    after_id: z.int().min(0).optional().describe('Where to go on in a list that was cut'),
  },
  async run({ after_id: afterId, ...filter }, member, { signal }) {
    const entries: string[] = [];
    let [room, lastId] = [PAGE_SIZE, 0];
    for await (const task of member.client.tasks.list({ ...filter, afterId, signal })) {
      const entry = taskSummary(task);
      room -= sizeOf(entry);
      if (room < 0) {
        entries.push(`[Cut. For the rest, call task_list with the same filters and after_id ${lastId}.]`);
        break;
      }
      entries.push(entry);
      lastId = task.id;
    }
    return entries.length > 0 ? `${PEER_NOTE}\n\n${entries.join('\n')}` : 'No such tasks.';
  },
});

export const taskShow = defineTool({
  name: 'task_show',
  title: 'Show a task',
  description: 'Show one task in full, with its result and the end of its output.',
  isReadOnly: true,
  input: { id: idField, offset: offsetField },
  async run({ id, offset }, member, call) {
    return shown(await member.client.tasks.get(id, { signal: call.signal }), offset, member, call);
  },
});

export const taskClaim = defineTool({
  name: 'task_claim',
  title: 'Claim a task',
  description:
    'Take a task to work on: that id, or the next one of a queue. It stays yours while this session lasts.',
  input: { id: idField.optional(), queue: queueField.describe(`Default: ${DEFAULT_QUEUE}`) },
  async run(wanted, member, call) {
    const { id, queue = DEFAULT_QUEUE } = wanted;
    const task = await member.tasks.claim(wanted, call);
    if (task)
      return `You hold task ${task.id}. End it with task_finish. ${await shown(task, 0, member, call)}`;
    if (id === undefined) return `Queue ${queue} has no task that can be claimed now.`;
    const heading = taskHeading(await member.client.tasks.get(id, { signal: call.signal }));
    throw new ToolError(`Task ${id} cannot be claimed now. ${heading}. task_list shows the others.`);
  },
});

export const taskFinish = defineTool({
  name: 'task_finish',
  title: 'Finish a task',
  description: 'End a task that you have claimed. The result is kept on the board.',
  input: {
    id: idField,
    result: z.string().default('').describe('What you did or found, or why it failed'),
    failed: z.boolean().default(false),
  },
  async run({ id, ...outcome }, member) {
    const { status } = await member.tasks.finish(id, outcome).catch((error: unknown) => {
      if (!hasCode(error, 'wrong_state')) throw error;
      throw new ToolError(
        `Task ${id} is still yours. Put this right, and finish it again:\n${messageOf(error)}`,
      );
    });
    return status === 'pending'
      ? `Your attempt at task ${id} is recorded as failed. The task will be offered again.`
      : `Task ${id} is ${status}.`;
  },
});
