import { z } from 'zod';
import { releaseTasksOf } from '../../board/release.js';
import { CAUGHT_UP } from '../../broker/reading/follow.js';
import { parseJson } from '../../core/text/json-text.js';
import { nameSchema } from '../../core/team/names.js';
import { renew } from '../../core/task/leases.js';
import { boardTaskOf, fileEditSchema } from '../../core/task/task-view.js';
import { validate } from '../../core/validate.js';
import type { MirrorServiceHandlers } from '../../rpc/generated/postrider/v1/MirrorService.js';
import type { Calls } from '../server/calls.js';
import { applyFileEdit } from './file-edits.js';
import { durationField } from '../server/request-fields.js';
import { agentOf } from '../auth/caller.js';
import { boardForHost } from './task-requests.js';

const ttlSchema = z.object({ ttl: durationField(100).pipe(z.number('is missing')) });
const keepSchema = ttlSchema.extend({ stopped: z.array(nameSchema) });

/** The calls by which a relay syncs a tool's task files with the board. The proto calls this `MirrorService`. */
export function taskSyncHandlers(calls: Calls): MirrorServiceHandlers {
  return {
    FollowBoard: calls.stream(async (_request, caller, write) => {
      const board = await boardForHost(caller);
      const lastEvents = new Map<number, number>();
      let isCaughtUp = false;
      await board.runStream(caller.signal, async (signal) => {
        for await (const entry of caller.session.board.follow(signal)) {
          if (entry === CAUGHT_UP) {
            if (!isCaughtUp) await write({});
            isCaughtUp = true;
          } else if (entry.task) {
            const task = boardTaskOf(entry.task);
            // A renewal adds no event, and is not sent.
            if (lastEvents.get(task.id) !== task.event) await write({ taskJson: JSON.stringify(task) });
            lastEvents.set(task.id, task.event);
          }
        }
      });
    }),

    ApplyFileEdit: calls.unary(async (request, caller) => {
      const board = await boardForHost(caller);
      const edit = validate(fileEditSchema, parseJson(request.editJson, 'The edit'), 'The edit');
      await agentOf(caller, edit.by);
      const { ttl } = validate(ttlSchema, request);
      return { outcomeJson: JSON.stringify(await applyFileEdit(caller, board, edit, ttl)) };
    }),

    KeepClaims: calls.unary(async (request, caller) => {
      const board = await boardForHost(caller);
      const { ttl, stopped } = validate(keepSchema, request);
      const { session, principal } = caller;
      for (const agent of stopped)
        await releaseTasksOf(board, await agentOf(caller, agent), { isAskedByRelay: true });
      const hasLeft = (owner = ''): boolean =>
        !session.roster().agent(owner) && session.roster().formerHoldersOf(owner).length > 0;
      await board.catchUp();
      // A task that cannot be written must not cost the others their leases.
      const failures: unknown[] = [];
      for (const id of board.index.renewedBy(principal.name)) {
        caller.signal.throwIfAborted();
        await board
          .changeEvenIfRemoved(id, (task) =>
            task.lease?.keeper === principal.name && !hasLeft(task.owner)
              ? renew(task, task.lease.secret, ttl)
              : task,
          )
          .catch((error: unknown) => failures.push(error));
      }
      if (failures.length > 0) throw failures[0];
      return {};
    }),
  };
}
