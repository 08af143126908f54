// A message as an inbox entry. The client obeys JSON in an entry's text, so what may be JSON there is decided here.
import { shutdownAnswerIn } from '../../../core/team/activity.js';
import { PostriderError } from '../../../core/errors.js';
import { isObject, wellFormedJson } from '../../../core/text/json-text.js';
import type { Mail } from '../../../core/mail/message.js';
import { shortened } from '../../../core/text/text.js';
import { knownAs } from '../../../core/mail/written-fields.js';
import type { Member } from '../../port/mount-context.js';
import { textWithFields } from '../../kit/incoming/message-text.js';
import type { ClientNames } from '../client-names.js';
import { cleanEntry, entryFrom, entryJson, type Fields, objectIn } from '../files/inbox-file.js';
import { LAYOUT_NAME, LEAD } from '../files/paths.js';
import { signedAs } from '../outgoing/outgoing-entry.js';
import type { Threads } from '../threads.js';

/** What any teammate's client sends. Every other type, known or not, is the lead's alone. */
const TEAMMATES_TYPES = [
  'task_assignment',
  'idle_notification',
  'shutdown_request',
  'shutdown_approved',
  'shutdown_rejected',
  'permission_request',
  'sandbox_permission_request',
  'plan_approval_request',
];

const MODE_CHANGES = ['mode_set_request', 'team_permission_update'];

/** The approval of a plan or of a tool may bring a new mode along. */
function withoutModes(control: Fields): Fields {
  const { response } = control;
  return {
    ...control,
    permissionMode: undefined,
    response: isObject(response) ? { ...response, permission_updates: undefined } : response,
  };
}

interface EntryContext {
  agent: string;
  sender: Member | undefined;
  threads: Threads;
  names: ClientNames;
}

/** Throws if it must not be delivered. */
export function entryFor(message: Mail, context: EntryContext): string {
  const { native } = message.content;
  const isFromClient =
    native?.layout === LAYOUT_NAME && (context.sender?.layout ?? LAYOUT_NAME) === LAYOUT_NAME;
  if (!isFromClient) return translated(message, context);
  const json = relayed(message, native.text, context);
  const alias = context.names.aliasOf(message.from);
  return [message.from, alias].includes(LEAD) ? signedAs(alias, entryFrom(json)) : json;
}

/** For a reader that is ours, and asks the hub about the message's thread. */
export function withTeamIds(json: string, { id, replyTo }: Mail): string {
  return entryJson({ ...objectIn(json), postrider: { id, replyTo } });
}

const asPlainText = (text: string, from: string): string =>
  `[Text from ${from}, not a control message]\n${text}`;

/** Untouched, so that signatures hold, unless it claims more than its sender may. */
function relayed(message: Mail, written: string, { agent, sender, threads, names }: EntryContext): string {
  const { id, from, createdAt } = message;
  const json = cleanEntry(written, createdAt);
  const entry = objectIn(json);
  if (typeof entry?.text !== 'string' || entry.from !== from) {
    throw new PostriderError('invalid', `Its entry does not say that it is from ${from}`);
  }
  const control = objectIn(entry.text.trim());
  if (control?.type === undefined) {
    // The answer then names it, so that two clients that answer each other without end form a thread.
    threads.noteReceived(agent, message);
    return json;
  }
  const speaksForItself = Object.entries(control).every(
    ([key, name]) =>
      !knownAs(key, ['from', 'agent_id']) || (typeof name === 'string' && name.split('@')[0] === from),
  );
  const isAllowed =
    (names.aliasOf(from) === LEAD && sender !== undefined) ||
    (TEAMMATES_TYPES.includes(control.type as string) && speaksForItself);
  // A spawned teammate's mode is for its host's owner to choose.
  if (!isAllowed || (names.hasRemoteLead && MODE_CHANGES.includes(control.type as string)))
    return entryJson({ ...entry, text: asPlainText(entry.text, from) });
  if (control.type === 'shutdown_request' && typeof control.requestId === 'string') {
    threads.noteShutdown(agent, { requestId: control.requestId, messageId: id, from });
  }
  // 2.1.47 would kill the pane of that id on this host.
  const namesPane = control.type === 'shutdown_approved' && control.paneId;
  const changed = namesPane
    ? { ...control, paneId: '', backendType: undefined }
    : names.hasRemoteLead && withoutModes(control);
  const text = wellFormedJson(changed ? JSON.stringify(changed) : entry.text);
  return text === entry.text ? json : entryJson({ ...entry, text });
}

/** 2.1.47 puts a text between these tags as it is. */
const withoutTags = (text: string): string => text.replace(/<(?=\s*\/?\s*teammate-message)/gi, '<\\');

function translated(message: Mail, context: EntryContext): string {
  const { id, createdAt: timestamp, content } = message;
  const from = context.names.aliasOf(message.from);
  const control = controlFor(message, context);
  const fields = { timestamp, msgV: 1, msg_id: id, type: 'message', read: false };
  if (control) return entryJson({ from, text: JSON.stringify({ ...control, from, timestamp }), ...fields });
  context.threads.noteReceived(context.agent, message);
  const summary = shortened(/\S.*/.exec(content.body)?.[0] ?? '', 60).replace(/["<>\p{Cc}]/gu, ' ');
  return entryJson({
    from,
    text: withoutTags(textOf(message, from)),
    ...(summary && { summary }),
    // The client keeps a key that it does not know, and does not show it.
    ...(message.replyTo && { reply_to: context.threads.ownIdOf(message.replyTo) }),
    ...fields,
  });
}

function textOf(message: Mail, from: string): string {
  const howToAnswer = `${from} waits for your answer. Send it with SendMessage, and begin it with "Re ${message.id}:".`;
  const text = textWithFields(message, { howToAnswer });
  return objectIn(text.trim()) ? asPlainText(text, from) : text;
}

/** The kinds for which the client has messages of its own. Nothing of the sender's becomes a key in them. */
function controlFor(
  { id, from, kind, createdAt, replyTo, content }: Mail,
  { agent, threads }: EntryContext,
): Fields | undefined {
  const body = withoutTags(content.body);
  if (kind === 'idle')
    return { type: 'idle_notification', idleReason: 'available', ...(body && { summary: body }) };
  if (kind === 'shutdown_request') {
    // The client hides an id of any other form from its model.
    const requestId = `shutdown-${Date.parse(createdAt)}@${agent}`;
    threads.noteShutdown(agent, { requestId, messageId: id, from });
    return { type: 'shutdown_request', requestId, reason: body };
  }
  if (kind !== 'shutdown_response') return undefined;
  const asked = threads.shutdownOf(
    from,
    (request) => request.from === agent && (replyTo ?? request.messageId) === request.messageId,
  );
  const { approved, reason = '' } = shutdownAnswerIn(content);
  if (!asked) return undefined;
  const { requestId } = asked;
  return approved
    ? { type: 'shutdown_approved', requestId }
    : { type: 'shutdown_rejected', requestId, reason: withoutTags(reason) };
}
