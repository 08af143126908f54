// An answer to a worker that waits: whether a message is one, and what the run's dialect wants done about it.
import { appendFileSync } from 'node:fs';
import { PostriderError } from '../../../core/errors.js';
import { quoted } from '../../../core/text/text.js';
import { readRegularFile, statOf } from '../../../platform/fs/confined-files.js';
import { decodeText } from '../../../platform/fs/decode-text.js';
import { syncAndClose } from '../../../platform/fs/durable-files.js';
import { type Crew, isPiCrewPeer } from '../crew.js';
import { openToAppend } from '../files/log-writer.js';
import { replaceShared } from '../files/replace-shared.js';
import { LEADER } from '../line-format.js';
import { EVENTS, TASKS, tasksIn, crewTaskOf } from '../run-state.js';
import type { Run } from '../run.js';
import type { Plan } from './plan.js';

type CrewAnswer = NonNullable<Plan['answer']>;

interface CrewReply {
  id: string;
  body: string;
  kind: string;
  /** The team's id of what it answers. */
  replyTo?: string;
  task?: string;
  questionId?: string;
}

/** Undefined for ordinary mail. Throws for an answer that nothing waits for. */
export function answerIn({ records }: Crew, run: Run, reply: CrewReply): CrewAnswer | undefined {
  const { id, body, kind, replyTo, questionId } = reply;
  const { askedBy, waitKey } = records.references.get(replyTo ?? '') ?? {};
  if (askedBy === undefined ? kind !== 'response' : !['response', 'message'].includes(kind)) return undefined;
  const waitingTask = questionId && run.state.tasks?.find(({ wait }) => wait?.questionId === questionId)?.id;
  const name = askedBy ?? reply.task ?? waitingTask;
  const { status, wait } = run.task(name) ?? {};
  const isPlainReply = askedBy === undefined && questionId === undefined && replyTo !== undefined;
  // The described dialect has no question but the worker's own line, so a reply to that is its answer.
  if (isPlainReply && (!wait || wait.questionId !== undefined)) return undefined;
  if (!name && questionId === undefined) return undefined;
  // An answer can overtake the leader's update about its question. One that names the question is safe to try again.
  const namedKey = waitKey ?? questionId;
  const mayBeEarly = run.isMirrored && Boolean(namedKey) && namedKey !== wait?.key;
  const refuse = (why: string): PostriderError =>
    new PostriderError(
      mayBeEarly ? 'not_found' : 'invalid',
      `${name ? `Task ${quoted(name)}` : 'That question'} of run ${run.id} is not waiting for an answer: ${why}`,
    );
  if (!name || !wait) throw refuse(status ? `it is ${status}` : 'the run has no such task or question');
  if (!run.state.isLive) throw refuse('the run has ended');
  const known = records.waits.get(`${run.id}/${name}`);
  const record = known?.key === wait.key ? known : { key: wait.key };
  const isStale = askedBy
    ? waitKey !== wait.key || (!run.isMirrored && record.questionTeamId !== replyTo)
    : (questionId ?? wait.questionId) !== wait.questionId;
  if (isStale) throw refuse('it waits for the answer to another question');
  if ((record.answerId ?? id) !== id) throw refuse('it has had one');
  records.waits.put(`${run.id}/${name}`, { ...record, answerId: id });
  return {
    task: name,
    key: wait.key,
    id,
    body,
    dialect: wait.questionId === undefined ? 'described' : 'real',
  };
}

/** Once the answer's line is written. Safe to repeat. */
export async function resume(crew: Crew, run: Run, answer: CrewAnswer): Promise<void> {
  const { waits } = crew.records;
  const key = `${run.id}/${answer.task}`;
  const record = waits.get(key);
  if (run.isMirrored) {
    if (record?.answerId !== answer.id || !isPiCrewPeer(crew.member(LEADER))) return;
    waits.put(key, { ...record, untold: answer.body });
    crew.context.collectSoon();
    return;
  }
  // The real worker ends its own wait, which the tool refuses unless the task is still waiting.
  if (answer.dialect === 'real' || hasLogged(run, answer)) return;
  await setRunning(run, answer);
  await logResponse(run, answer);
  if (waits.get(key)?.answerId === answer.id) waits.delete(key);
}

function setRunning(run: Run, { task: id, key }: CrewAnswer): Promise<void> {
  const path = run.folder.path(TASKS);
  return replaceShared(path, run.folder.path('run.lock'), () => {
    const over = statOf(path);
    const tasks = over ? tasksIn(decodeText(readRegularFile(path), TASKS)) : [];
    const task = tasks.find((one) => one.id === id && crewTaskOf(one).wait?.key === key);
    if (!task) return undefined;
    Object.assign(task, { status: 'running', waitingSince: undefined });
    return { bytes: `${JSON.stringify(tasks)}\n`, over };
  });
}

function eventsOf(run: Run): string {
  const path = run.folder.path(EVENTS);
  return statOf(path) ? readRegularFile(path).toString() : '';
}

const hasLogged = (run: Run, { id }: CrewAnswer): boolean =>
  eventsOf(run).includes(`"mailboxMessageId":${JSON.stringify(id)},"action":"respond"`);

async function logResponse(run: Run, { task, id, body }: CrewAnswer): Promise<void> {
  const event = { time: new Date().toISOString(), type: 'task.responded', runId: run.id, taskId: task };
  const text = JSON.stringify({ ...event, message: body, data: { mailboxMessageId: id, action: 'respond' } });
  const gap = /[^\n]$/.test(eventsOf(run).slice(-1)) ? '\n' : '';
  const descriptor = openToAppend(run.folder.path(EVENTS));
  try {
    appendFileSync(descriptor, `${gap}${text}\n`);
  } finally {
    await syncAndClose(descriptor);
  }
}
