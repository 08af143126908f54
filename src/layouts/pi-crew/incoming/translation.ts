// Mail from outside pi-crew, as lines in a run's own dialect.
import { membersOf, objectText, parseJson } from '../../../core/text/json-text.js';
import type { Mail } from '../../../core/mail/message.js';
import { printable } from '../../../core/text/text.js';
import type { Kind } from '../../../core/vocabulary.js';
import { type Dialect, LEADER, priorityWord } from '../line-format.js';
import type { Plan } from './plan.js';

/** A worker drops a steer of over 4,096 characters or 50 newlines. This leaves space for a part's label. */
const STEER_CHARACTERS = 4000;
const MAX_STEER_PARTS = 8;

const OWN_KINDS: Partial<Record<Kind, string>> = {
  steer: 'steer',
  nudge: 'steer',
  follow_up: 'follow-up',
  response: 'response',
};

export const isForRunningWorker = (kind: Kind): boolean => kind !== 'response' && kind in OWN_KINDS;

interface Placement {
  run: string;
  dialect: Dialect;
  /** The run's workers are sessions in the leader's process. */
  isInProcess: boolean;
  /** The leader is elsewhere. A worker here is then a process of its own. */
  isMirrored?: boolean;
  id: string;
  from: string;
  to: string;
  kind: Kind;
  /** A line's id, if it answers one. */
  replyTo?: string;
  questionId?: string;
  /** Further members of its data. */
  notes?: Record<string, string>;
}

/** The tool takes only an object, and reads a kind from it. */
function dataText(data: string | undefined, notes: Record<string, string | undefined>): string | undefined {
  if (data !== undefined) parseJson(data, 'Its data');
  const oneLine = data?.replace(/[\r\n]/g, ' ').trim();
  const members = new Map(
    oneLine === undefined ? [] : oneLine.startsWith('{') ? membersOf(oneLine) : [['value', oneLine]],
  );
  if (notes.kind === undefined && /^"(steer|follow-up|response|group_join)"$/.test(members.get('kind') ?? ''))
    members.set('kind', '"message"');
  for (const [key, value] of Object.entries(notes))
    if (value !== undefined) members.set(key, JSON.stringify(value));
  return members.size > 0 || data !== undefined ? objectText(members) : undefined;
}

function mailboxLine({ priority, createdAt, content }: Mail, placement: Placement): Plan['lines'][number] {
  const { run: runId, dialect, id, from, to, kind, replyTo, questionId, notes } = placement;
  const ownKind = OWN_KINDS[kind];
  const direction = to === LEADER ? 'outbox' : 'inbox';
  const taskId = to === LEADER ? undefined : to;
  const head = { direction, from, to, body: content.body };
  const isReal = dialect === 'real';
  const fields = isReal
    ? {
        ...{ id, runId, ...head, createdAt, status: 'queued', kind: ownKind ?? 'message' },
        priority: priorityWord(priority, dialect),
        deliveryMode: ownKind === 'steer' ? 'interrupt' : ownKind && 'next_turn',
        ...{ taskId, questionId, replyTo },
      }
    : { id, ...head, status: 'pending', priority: priorityWord(priority, dialect), sentAt: createdAt };
  const data = dataText(content.data, {
    ...notes,
    kind: kind === 'message' ? undefined : (ownKind ?? kind),
    source: kind === 'nudge' ? 'nudge-agent' : undefined,
    ...(!isReal && { replyTo, questionId }),
  });
  const text = JSON.stringify(fields);
  const name = !isReal && taskId && ownKind === 'steer' ? 'steering' : direction;
  const folder = isReal && taskId ? `mailbox/tasks/${taskId}` : 'mailbox';
  return { log: `${folder}/${name}.jsonl`, id, text: data ? `${text.slice(0, -1)},"data":${data}}` : text };
}

/** In parts that a worker accepts. The mailbox line has all of it. */
function steerTexts(body: string, lineId: string): string[] {
  let rest = printable(body.replaceAll('\r\n', '\n')) || 'Please report your status.';
  if (rest.length <= 4096 && rest.split('\n').length <= 51) return [rest];
  const parts: string[] = [];
  while (rest !== '' && parts.length < MAX_STEER_PARTS) {
    const part = rest
      .slice(0, STEER_CHARACTERS)
      .split('\n')
      .slice(0, 48)
      .join('\n')
      .replace(/[\uD800-\uDBFF]$/, '');
    parts.push(part);
    rest = rest.slice(part.length);
  }
  if (rest !== '') parts.push(`The rest is in message ${lineId} in your mailbox.`);
  return parts.map((part, index) => `(${index + 1}/${parts.length}) ${part}`);
}

/** The mailbox line, and after it whatever a running worker needs, which never looks there by itself. */
export function linesFor(message: Mail, placement: Placement): Plan['lines'] {
  const { run: runId, dialect, isInProcess, isMirrored, id, to: taskId, kind } = placement;
  const line = mailboxLine(message, placement);
  const operation = OWN_KINDS[kind];
  if (dialect !== 'real' || taskId === LEADER || !isForRunningWorker(kind)) return [line];
  const { createdAt, content } = message;
  const agentId = `${runId}:${taskId}`;
  const request = { id, runId, taskId, agentId, operation, message: content.body, createdAt };
  const controls = isInProcess
    ? [{ log: `agents/${taskId}/live-control.jsonl`, id, text: JSON.stringify(request) }]
    : [];
  if (isInProcess && !isMirrored) return [line, ...controls];
  const steers = steerTexts(content.body, id).map((text, index) => {
    const partId = index === 0 ? id : `${id}.${index + 1}`;
    const steer = { type: 'steer', message: text, ts: createdAt, id: partId };
    return { log: `steering/${taskId}.jsonl`, id: partId, text: JSON.stringify(steer) };
  });
  return [line, ...steers, ...controls];
}
