import { z } from 'zod';
import { PostriderError } from '../core/errors.js';
import { assertMessageSize } from '../core/limits.js';
import { messageIdSchema } from '../core/message-id.js';
import { addressesSchema, type Message, replyToSchema } from '../core/message.js';
import { validate } from '../core/validate.js';
import type { MailServiceHandlers } from '../rpc/generated/postrider/v1/MailService.js';
import type { Message as WireMessage } from '../rpc/generated/postrider/v1/Message.js';
import { deliveryStateCodec, kindCodec, wireTimestamp } from '../rpc/wire-values.js';
import { acknowledge } from './acknowledge.js';
import type { Calls } from './calls.js';
import { MailFeed } from './mail-feed.js';
import { messageStatus } from './message-status.js';
import { defaultReader } from './principal.js';
import { dataIn, durationField, enumField, keyField, orUnset, priorityField } from './request-fields.js';
import { send } from './send.js';
import { agentOf, type Caller, type Teams } from './teams.js';

const sendSchema = z.object({
  to: addressesSchema,
  kind: enumField(kindCodec).refine((kind) => kind !== 'notice', 'only Postrider sends notices'),
  priority: priorityField,
  replyTo: replyToSchema.transform(orUnset),
  idempotencyKey: keyField,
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

/** A file can hold half a surrogate pair, at which a strict protobuf client would refuse the whole stream. */
function toWire(message: Message, team: string, to: string): WireMessage {
  const { id, from, recipients = [to], kind, priority, createdAt, replyTo, content } = message;
  const head = { id, team, from, to, recipients, priority, createdAt: wireTimestamp(createdAt) };
  const texts = {
    body: content.body.toWellFormed(),
    dataJson: content.data?.toWellFormed(),
    replyTo: replyTo?.toWellFormed(),
  };
  return { ...head, ...texts, kind: kindCodec.encode(kind) };
}

export function mailHandlers(calls: Calls, teams: Teams): MailServiceHandlers {
  return {
    Send: calls.unary(async (request, call) => {
      const caller = await teams.authenticate(call);
      const { limits } = caller.session.roster().record;
      const { kind = 'message', idempotencyKey, ...fields } = validate(sendSchema, request);
      assertMessageSize(Buffer.byteLength(request.body) + Buffer.byteLength(request.dataJson), limits);
      const content = { body: request.body, data: dataIn(request.dataJson, limits) };
      const from = await agentOf(caller, request.from);
      return send(caller.session, { ...fields, from, kind, content }, idempotencyKey);
    }),

    Receive: calls.stream(async (request, call, write) => {
      const caller = await teams.authenticate(call);
      const agent = await readerOf(caller, request.agent);
      await new MailFeed(caller, {
        agent,
        stopWhenEmpty: request.stopWhenEmpty,
        write: (message) => write({ message: toWire(message, caller.team, agent) }),
      }).run();
    }),

    Acknowledge: calls.unary(async (request, call) => {
      const caller = await teams.authenticate(call);
      const { ids } = validate(acknowledgeSchema, request);
      await acknowledge(caller.session, await readerOf(caller, request.agent), ids);
      return {};
    }),

    GetMessageStatus: calls.unary(async (request, call) => {
      const caller = await teams.authenticate(call);
      const { id, waitFor, wait = 0 } = validate(statusSchema, request);
      const sightings = await messageStatus(caller, { id, waitFor, waitMs: wait });
      const deliveries = sightings.map(({ to, state, at, reason }) => {
        return {
          to,
          state: deliveryStateCodec.encode(state),
          at: wireTimestamp(at),
          reason: reason?.toWellFormed(),
        };
      });
      return { id, from: sightings[0]?.from, deliveries };
    }),
  };
}
