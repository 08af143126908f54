import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import {
  assertAttachmentSize,
  type AttachmentRef,
  attachmentNameSchema,
  attachmentSchema,
  historyRequestSchema,
} from '../../core/mail/attachment.js';
import { MINUTE, SECOND } from '../../core/text/duration.js';
import { PostriderError } from '../../core/errors.js';
import { validate } from '../../core/validate.js';
import { Meter } from '../../platform/fs/streamed-files.js';
import { pause } from '../../platform/async/abort.js';
import type { AttachmentServiceHandlers } from '../../rpc/generated/postrider/v1/AttachmentService.js';
import { PING_BYTES } from '../../rpc/wire-values.js';
import type { Calls } from '../server/calls.js';
import type { Connections } from '../server/connections.js';
import { assertMayUseTasks } from '../auth/permissions.js';
import { durationField } from '../server/request-fields.js';
import { MAX_PACKS } from '../../core/task/code.js';

export function attachmentHandlers(calls: Calls, connections: Connections): AttachmentServiceHandlers {
  return {
    Upload: calls.collect(async (requests, { session, signal }) => {
      const { limits } = session.roster().record;
      let name: string | undefined;
      async function* chunks(): AsyncGenerator<Uint8Array> {
        for await (const request of requests) {
          name ??= validate(z.object({ name: attachmentNameSchema }), request).name;
          signal.throwIfAborted();
          yield request.chunk;
        }
        signal.throwIfAborted();
        if (name === undefined) throw new PostriderError('invalid', '"name" is missing');
      }
      const [id, meter] = [randomUUID(), new Meter()];
      await session.attachments.put(
        id,
        meter.pass(chunks(), (bytes) => assertAttachmentSize(name ?? '', bytes, limits)),
      );
      return { attachment: { id, name, ...meter.result() } };
    }),

    Download: calls.stream(async (request, { session, signal }, write) => {
      const { id } = validate(z.object({ id: z.uuid() }), request);
      for await (const chunk of session.attachments.read({ id, name: id })) {
        await write({ chunk });
        signal.throwIfAborted();
      }
    }),

    CacheUploads: calls.unary(async (request, { session }) => {
      const { attachments } = validate(
        z.object({ attachments: z.array(attachmentSchema).max(MAX_PACKS) }),
        request,
      );
      const found: AttachmentRef[] = [];
      for (const attachment of attachments)
        if (await session.attachments.has(attachment)) found.push(attachment);
      await session.attachments.cache(found);
      return { ids: found.map(({ id }) => id) };
    }),

    GetLimits: calls.unary((_request, { session }) => {
      const { messageBytes, attachmentBytes } = session.roster().record.limits;
      return Promise.resolve({ messageBytes, attachmentBytes });
    }),

    WatchUploads: calls.stream(async (request, { signal }, write, call) => {
      const { every = SECOND } = validate(z.object({ every: durationField(20, MINUTE) }), request);
      for (;;) {
        const before = connections.bytesFrom(call.peer());
        await pause(every, signal);
        signal.throwIfAborted();
        if (connections.bytesFrom(call.peer()) - before > PING_BYTES) await write({});
      }
    }),

    WidenBundle: calls.unary(async (request, caller) => {
      const { session, boards, signal } = caller;
      const { board } = await boards.view(signal);
      await assertMayUseTasks(caller, board, [request.taskId]);
      const { id, commit, mail, createdBy: from } = await board.get(request.taskId);
      if (!commit || !mail) throw new PostriderError('invalid', `Task ${id} has no commit`);
      return {
        attachment: await session.history.request(
          mail.origin,
          validate(historyRequestSchema, { ...request, from, commit }),
        ),
      };
    }),
  };
}
