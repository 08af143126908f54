import { PostriderError } from '../../core/errors.js';
import { assertFitsTask } from '../../core/task/task.js';
import type { Task__Output as WireTask } from '../../rpc/generated/postrider/v1/Task.js';
import { isoOf, taskStatusCodec } from '../../rpc/wire-values.js';
import { attachedFromWire } from '../attachments.js';
import { dataFromWire, dataToWire, text, wholeNumber } from '../fields.js';
import type { Task, TaskChanges, TaskOutputs } from './task-types.js';
import type { Outputs__Output as WireOutputs } from '../../rpc/generated/postrider/v1/Outputs.js';
import type { SpawnInfo__Output as WireSpawn } from '../../rpc/generated/postrider/v1/SpawnInfo.js';

const outputsFromWire = ({ commit, bundle, artifacts }: WireOutputs): TaskOutputs => ({
  ...(bundle && { commit, bundle }),
  artifacts,
});

const spawnFromWire = ({ stoppedBy, teammate, ...spawn }: WireSpawn): Task['spawn'] => ({
  ...spawn,
  ...(stoppedBy && { stoppedBy }),
  ...(teammate && { teammate }),
});

export function taskFromWire({ task }: { task: WireTask | null }): Task {
  const status = task && taskStatusCodec.decode(task.status);
  if (!task || !status) throw new PostriderError('unsupported', 'Cannot read the task: upgrade Postrider');
  const { id, queue, subject, description, priority, owner, attempts, maxAttempts, fence, result, errors } =
    task;
  const { blockedBy, runAnyway, openBlockers, deadBlockers, exitCode, feedback, questions, messageId } = task;
  return {
    ...{ id, queue, subject, description, ...dataFromWire(task.dataJson), priority, status },
    ...(owner && { owner }),
    ...{ blockedBy, runAnyway, openBlockers, deadBlockers, attempts, maxAttempts, fence },
    ...((status === 'completed' || result) && { result }),
    ...(exitCode !== undefined && { exitCode }),
    ...(task.code && { code: task.code }),
    ...(task.outputs && { outputs: outputsFromWire(task.outputs) }),
    ...(task.spawn && { spawn: spawnFromWire(task.spawn) }),
    errors,
    ...(feedback && { feedback }),
    ...(questions.length > 0 && { questions }),
    ...(messageId && { messageId }),
    ...attachedFromWire(task),
    ...(task.nativeLayout && { native: { layout: task.nativeLayout, text: task.nativeText } }),
    ...{ createdBy: task.createdBy, createdAt: isoOf(task.createdAt), updatedAt: isoOf(task.updatedAt) },
  };
}

export function taskFieldsToWire(task: TaskChanges) {
  const fields = {
    subject: text('subject', task.subject),
    queue: text('queue', task.queue),
    description: text('description', task.description),
    dataJson: dataToWire(task),
    priority: wholeNumber('priority', task.priority),
    maxAttempts: wholeNumber('maxAttempts', task.maxAttempts),
    runAnyway: task.runAnyway,
  };
  assertFitsTask('The description with the data', fields.description, fields.dataJson);
  return fields;
}
