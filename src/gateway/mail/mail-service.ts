import { z } from 'zod';
import { PostriderError } from '../../core/errors.js';
import { messageIdSchema } from '../../core/mail/message-id.js';
import { addressesSchema, replyToSchema } from '../../core/mail/message.js';
import { validate } from '../../core/validate.js';
import type { MailServiceHandlers } from '../../rpc/generated/postrider/v1/MailService.js';
import { deliveryStateCodec, kindCodec, MAX_WAIT_MS, wireTimestamp } from '../../rpc/wire-values.js';
import { acknowledge } from './acknowledge.js';
import { attachmentsIn } from './named-uploads.js';
import type { Calls } from '../server/calls.js';
import { MailFeed } from './mail-feed.js';
import { messageStatus } from './message-status.js';
import { defaultReader } from '../auth/principal.js';
import {
  contentIn,
  durationField,
  enumField,
  keyField,
  orUnset,
  priorityField,
} from '../server/request-fields.js';
import { send } from './send.js';
import { agentOf, type Caller } from '../auth/caller.js';
import { wireMessage } from '../server/response-fields.js';
import type { CodeRef } from '../../core/task/code.js';
import type { SendRequest__Output as SendRequest } from '../../rpc/generated/postrider/v1/SendRequest.js';
import { codeIn } from '../tasks/task-files.js';
import { fetchMail } from './fetch.js';

const sendSchema = z.object({
  to: addressesSchema,
  kind: enumField(kindCodec).refine((kind) => kind !== 'notice', 'only Postrider sends notices'),
  priority: priorityField,
  replyTo: replyToSchema.transform(orUnset),
  idempotencyKey: keyField,
});
const fetchSchema = z.object({
  waitMs: z.number().max(MAX_WAIT_MS),
  limit: z
    .number()
    .max(1000)
    .transform((limit) => limit || 100),
});
const acknowledgeSchema = z.object({ ids: z.array(messageIdSchema).max(1000) });
const statusSchema = z.object({
  id: messageIdSchema,
  waitFor: enumField(deliveryStateCodec),
  wait: durationField(0),
});

async function readerOf(caller: Caller, requested: string): Promise<string> {
  const name = await agentOf(caller, requested || defaultReader(caller.principal));
  const agent = caller.session.roster().agent(name);
  if (agent?.type !== 'folder') return name;
  throw new PostriderError(
    'wrong_state',
    `"${name}" has a folder on host ${agent.host}, and its mail goes there`,
  );
}

async function sendAsAsked(request: SendRequest, caller: Caller, code?: CodeRef): ReturnType<typeof send> {
  const { kind = 'message', idempotencyKey: key, ...fields } = validate(sendSchema, request);
  const content = contentIn(request, caller.session.roster().record.limits);
  const from = await agentOf(caller, request.from);
  return send(caller, { ...fields, from, kind, content, attachments: attachmentsIn(request) }, { key, code });
}

export function mailHandlers(calls: Calls): MailServiceHandlers {
  return {
    Send: calls.unary((request, caller) => sendAsAsked(request, caller)),

    SendCode: calls.unary(async (request, caller) => {
      if (!request.message) throw new PostriderError('invalid', '"message" is missing');
      return { sent: await sendAsAsked(request.message, caller, codeIn(request)) };
    }),

    Receive: calls.stream(async (request, caller, write) => {
      const agent = await readerOf(caller, request.agent);
      if (!request.stopWhenEmpty) await caller.presence.addListener(caller.session, { agent }, caller.signal);
      const feed = new MailFeed(agent, (message) =>
        write({ message: wireMessage(message, caller.team, agent) }),
      );
      await feed.stream(caller, request);
    }),

    Fetch: calls.unary(async (request, caller) => {
      const wanted = validate(fetchSchema, request);
      const agent = await readerOf(caller, request.agent);
      const messages = await fetchMail(caller, agent, wanted);
      return { messages: messages.map((message) => wireMessage(message, caller.team, agent)) };
    }),

    Acknowledge: calls.unary(async (request, caller) => {
      const { ids } = validate(acknowledgeSchema, request);
      await acknowledge(caller.session, await readerOf(caller, request.agent), ids);
      return {};
    }),

    GetMessageStatus: calls.unary(async (request, caller) => {
      const { id, waitFor, wait = 0 } = validate(statusSchema, request);
      const statuses = await messageStatus(caller, { id, waitFor, waitMs: wait });
      const deliveries = statuses.map(({ to, state, at, reason }) => {
        return {
          to,
          state: deliveryStateCodec.encode(state),
          at: wireTimestamp(at),
          reason: reason?.toWellFormed(),
        };
      });
      return { id, from: statuses[0]?.from, deliveries };
    }),
  };
}
