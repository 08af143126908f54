import { z } from 'zod';
import { PostriderError } from '../../core/errors.js';
import { messageIdSchema } from '../../core/mail/message-id.js';
import { namesListedIn } from '../../core/mail/written-fields.js';
import { nameSchema } from '../../core/team/names.js';
import { SECOND } from '../../core/text/duration.js';
import { shortened } from '../../core/text/text.js';
import { SENDABLE_KINDS } from '../../core/vocabulary.js';
import { ToolError } from '../text/guidance.js';
import { PEER_NOTE } from '../text/peer-text.js';
import { attachmentsField, defineTool, offsetField } from './tool.js';

/** OpenCode gives up on a call after 60 s. */
const waitField = z.number().min(0).max(50);
const SENT_BEFORE = 'An earlier call of yours had sent this, so it was not sent again.';

export const send = defineTool({
  name: 'send',
  title: 'Send mail',
  description: 'Send mail to teammates, or answer their mail. Mail to a queue becomes a task.',
  input: {
    to: z.string().min(1).describe('An agent or a queue, several with commas, or * for every other agent'),
    body: z.string(),
    reply_to: z.string().optional().describe('The id of the message that this answers'),
    kind: z.enum(SENDABLE_KINDS).optional().describe('Usually left out'),
    attachments: attachmentsField,
    approve: z
      .boolean()
      .optional()
      .describe('Only in an answer to a request to shut down: whether you agree'),
  },
  async run(input, member, call) {
    const { to, body, reply_to: replyTo, approve } = input;
    const answersQuestion = replyTo !== undefined && member.mailbox.isQuestion(replyTo);
    const usualKind = answersQuestion ? 'response' : 'message';
    const kind = input.kind ?? (approve === undefined ? usualKind : 'shutdown_response');
    if (kind === 'shutdown_response' && approve === undefined)
      throw new ToolError('Set approve to true if you agree to shut down, and otherwise to false.');
    const message = {
      ...{ to: namesListedIn(to), body, kind, replyTo },
      ...(kind === 'shutdown_response' && { data: { approved: approve } }),
      attachments: await member.attachable(input.attachments),
    };
    const { id, recipients, duplicate } = await member.retryKeys.run(message, call, (idempotencyKey) =>
      member.client.send({ ...message, idempotencyKey }, { signal: call.signal }),
    );
    return `Sent ${id} to ${shortened(recipients.join(', '), 1000)}.${duplicate ? ` ${SENT_BEFORE}` : ''}`;
  },
});

export const readMail = defineTool({
  name: 'read_mail',
  title: 'Read mail',
  description: 'Take your waiting mail. Each message is given once.',
  input: {
    wait_seconds: waitField.default(0).describe('How long to wait if there is none'),
    id: messageIdSchema.optional().describe('Only for the rest of a message that was cut'),
    offset: offsetField,
  },
  async run({ wait_seconds: seconds, id, offset }, member, call) {
    if (id !== undefined) return `${PEER_NOTE}\n\n${await member.files.page(id, offset)}`;
    if (offset > 0) throw new ToolError('With an offset, also give the id of the message that was cut.');
    const mail = await member.mailbox.handOver({ waitMs: seconds * SECOND }, call);
    if (mail !== undefined) return `${PEER_NOTE}\n\n${mail}`;
    if (!member.isConnected) throw new PostriderError('unreachable', 'The connection to it is lost');
    return 'No mail.';
  },
});

export const ask = defineTool({
  name: 'ask',
  title: 'Ask a question',
  description:
    'Ask a teammate a question, and wait for the answer. An answer that comes later arrives as mail.',
  input: {
    to: nameSchema.describe('An agent, or a queue'),
    body: z.string().min(1),
    wait_seconds: waitField.default(30),
  },
  // The SDK's `ask` would close the question when the wait ends, and take the answer before it is handed over.
  async run({ to, body, wait_seconds: seconds }, member, call) {
    const question = { to, body, kind: 'question' } as const;
    const { id, duplicate } = await member.retryKeys.run(question, call, (idempotencyKey) =>
      member.client.send({ ...question, idempotencyKey }, { signal: call.signal }),
    );
    // The question is sent, so an error from here on must not make the model ask again.
    const mail = await member.mailbox
      .handOver({ waitMs: seconds * SECOND, answerTo: id }, call)
      .catch(() => undefined);
    const asked = `Asked ${to}, with id ${id}.${duplicate ? ` ${SENT_BEFORE}` : ''}`;
    if (mail !== undefined) return `${asked} ${PEER_NOTE}\n\n${mail}`;
    return `${asked} No answer yet: it will arrive as mail, so do not ask again.`;
  },
});
