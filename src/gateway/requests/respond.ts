import { lookUpMessage } from '../../broker/mail/message-state.js';
import type { StoredRequest } from '../../broker/mail/request-store.js';
import type { Session } from '../../broker/connection/team-link.js';
import { PostriderError } from '../../core/errors.js';
import { idInGroup, newGroup } from '../../core/mail/message-id.js';
import { type Content, DEFAULT_PRIORITY, type Mail } from '../../core/mail/message.js';
import { GATEWAY } from '../../core/team/names.js';
import { closeQuestion } from '../../core/task/leases.js';
import { groupFrom } from '../../identity/secrets.js';
import { stillWaits } from './ask.js';
import { messageStatus } from '../mail/message-status.js';
import type { Caller } from '../auth/caller.js';

const REFUSAL_WAIT_MS = 3000;

interface ResponseDraft {
  questionId: string;
  from: string;
  content: Content;
  key: string | undefined;
}

const notWaiting = (questionId: string, why: string): PostriderError =>
  new PostriderError('wrong_state', `${questionId} is not waiting for an answer: ${why}`);

/** The reply's record decides, so of two answers only one is sent. A repeat finishes what the first call began. */
export async function respond(
  caller: Caller,
  { questionId, from, content, key }: ResponseDraft,
): Promise<{ id: string; to: string }> {
  const { session } = caller;
  const { board } = await caller.boards.view(caller.signal);
  const { from: to, taskId } = await questionWithId(session, questionId);
  const group = key === undefined ? newGroup() : groupFrom('response', questionId, from, key, content);
  const id = idInGroup(group, 0);
  const createdAt = new Date().toISOString();
  const head = { id, from, kind: 'response', priority: DEFAULT_PRIORITY, createdAt } as const;
  const message: Mail = { ...head, replyTo: questionId, content };

  let [reply] = await session.requests.replies(questionId);
  if (!reply) {
    if (taskId && !(await stillWaits(board, { id: questionId, taskId })))
      throw notWaiting(questionId, `its lease on task ${taskId} has ended`);
    if (!session.roster().agent(to)) throw notWaiting(questionId, `"${to}" has left the team`);
    await session.requests.reply(questionId, {
      mail: { origin: GATEWAY, envelope: await session.mail.pack(message) },
    });
    [reply] = await session.requests.replies(questionId);
  }
  const answer = reply?.mail?.envelope;
  if (answer?.id === id) await session.mail.store(to, [message]);
  // Also for an answer that came as mail after its asker had died.
  if (taskId && (await stillWaits(board, { id: questionId, taskId }))) {
    await board.changeEvenIfRemoved(taskId, (task) => closeQuestion(task, questionId, answer?.from));
  }
  if (answer?.id !== id)
    throw notWaiting(questionId, answer ? `${answer.from} has answered it` : 'its asker has given up');
  if (session.roster().agent(to)?.type === 'folder') {
    // Only the asker's own tool may know that it waits no longer.
    const [copy] = await messageStatus(caller, { id, waitFor: 'delivered', waitMs: REFUSAL_WAIT_MS });
    if (copy?.state === 'failed')
      throw new PostriderError('wrong_state', copy.reason ?? 'The answer was refused');
  }
  return { id, to };
}

/** Finds a question that was asked at a gateway, or any other mail of the kind `question`. */
async function questionWithId(session: Session, id: string): Promise<Pick<StoredRequest, 'from' | 'taskId'>> {
  const records: { from: string; isQuestion?: boolean; taskId?: number }[] = [];
  const request = await session.requests.find(id);
  if (request) records.push({ ...request, isQuestion: request.kind === 'question' });
  else {
    const { copies, receipts } = await lookUpMessage(session, id);
    for (const { envelope } of copies)
      records.push({ from: envelope.from, isQuestion: envelope.kind === 'question' });
    records.push(...receipts);
  }
  if (records.length === 0) throw new PostriderError('not_found', `The hub has no record of message ${id}`);
  const question = records.find(({ isQuestion }) => isQuestion);
  if (!question) throw notWaiting(id, 'it is not a question');
  return question;
}
