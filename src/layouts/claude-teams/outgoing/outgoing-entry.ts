// An inbox entry as a message. Another Claude mount gets the entry itself; everybody else gets this reading of it.
import { DEFAULT_PRIORITY, type Draft } from '../../../core/mail/message.js';
import type { Member } from '../../port/mount-context.js';
import { markedReplyIn } from '../../kit/replies.js';
import { entryJson, type Fields, type InboxEntry, objectIn } from '../files/inbox-file.js';
import { LAYOUT_NAME } from '../files/paths.js';
import type { Threads } from '../threads.js';

export const textIn = (value: unknown): string => (typeof value === 'string' ? value : '');

/** NaN if it names none. */
export const taskNumberIn = ({ taskId }: Fields): number => Number(typeof taskId === 'object' ? NaN : taskId);

export const controlIn = ({ fields }: InboxEntry): Fields => objectIn(textIn(fields.text)) ?? {};

interface DraftContext {
  id: string;
  from: string;
  /** Unset for an entry that stays here, and is only observed. */
  to: Member | undefined;
  threads: Threads;
}

export function draftFor(entry: InboxEntry, context: DraftContext): Draft {
  const { from, to } = context;
  const { data, body, also, ...head } = meaningOf(entry, context);
  const content = {
    body,
    data: data && JSON.stringify(data),
    native: { layout: LAYOUT_NAME, text: signedAs(from, entry) },
  };
  const recipients = new Set([to?.name, also].flatMap((name) => name ?? []));
  return { from, to: [...recipients], priority: DEFAULT_PRIORITY, ...head, content };
}

/** A teammate that has an alias in the team goes by that on other hosts, where it is answered. */
export function signedAs(from: string, entry: InboxEntry): string {
  const { json, fields } = entry;
  if (fields.from === from) return json;
  const control = controlIn(entry);
  const ownKeys = ['from', 'agent_id', 'assignedBy'].filter(
    (key) => textIn(control[key]).split('@')[0] === fields.from,
  );
  const renamed = { ...control, ...Object.fromEntries(ownKeys.map((key) => [key, from])) };
  const isControl = control.type !== undefined && ownKeys.length > 0;
  return entryJson({ ...fields, from, text: isControl ? JSON.stringify(renamed) : fields.text });
}

type Meaning = Pick<Draft, 'kind' | 'replyTo'> & { body: string; data?: object; also?: string };

function meaningOf(entry: InboxEntry, { id, from, to, threads }: DraftContext): Meaning {
  const control = controlIn(entry);
  const [reason, requestId] = [textIn(control.reason), textIn(control.requestId)];
  switch (control.type) {
    case 'idle_notification':
      return { kind: 'idle', body: textIn(control.summary) || textIn(control.result) };
    case 'shutdown_request':
      if (to) threads.noteShutdown(to.name, { requestId, messageId: id, from });
      return { kind: 'shutdown_request', body: reason };
    case 'shutdown_approved':
    case 'shutdown_rejected': {
      // The client answers the lead, whoever asked.
      const asked = threads.shutdownOf(from, (request) => request.requestId === requestId);
      const data = { approved: control.type === 'shutdown_approved', reason };
      return { kind: 'shutdown_response', body: reason, data, replyTo: asked?.messageId, also: asked?.from };
    }
    case 'task_assignment': {
      const body = `Task ${textIn(control.taskId)} is assigned to you: ${textIn(control.subject)}\n\n${textIn(control.description)}`;
      return { kind: 'task', body: body.trimEnd(), data: { taskId: taskNumberIn(control) } };
    }
  }
  const text = textIn(entry.fields.text);
  if (!to || to.is === 'queue') return { kind: 'message', body: text };
  const { body, named } = markedReplyIn(text);
  const ownId = textIn(entry.fields.msg_id) || undefined;
  const replyTo = threads.noteSent(id, { from, to: to.name, ownId, named });
  return { kind: 'message', body, replyTo };
}
