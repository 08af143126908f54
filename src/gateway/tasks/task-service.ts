import type { LoadedBoard } from '../../board/board-loader.js';
import { Scope, within } from '../../platform/async/abort.js';
import type { TaskServiceHandlers } from '../../rpc/generated/postrider/v1/TaskService.js';
import { taskService } from '../../rpc/services.js';
import type { Call, Calls } from '../server/calls.js';
import { assertTasksInReach } from '../auth/permissions.js';
import { servePipeline } from '../server/pipeline.js';
import { editingHandlers } from './task-editing.js';
import { leasingHandlers } from './task-leasing.js';
import { readingHandlers } from './task-reading.js';
import type { Caller, ServedTeams } from '../auth/served-teams.js';

export type OpenBoard = (
  call: Call,
  /** `about` lists the tasks that the call names. */
  options?: { takesTaskToken?: boolean; about?: number[] },
) => Promise<LoadedBoard & { caller: Caller }>;
export type SomeTaskHandlers<Name extends keyof TaskServiceHandlers> = Pick<TaskServiceHandlers, Name>;

export function taskHandlers(calls: Calls, teams: ServedTeams): TaskServiceHandlers {
  const open: OpenBoard = async (call, options) => {
    const caller = await teams.authenticate(call, options);
    const view = await caller.boards.view(call.signal);
    await assertTasksInReach(caller, view.board, options?.about?.filter((id) => id > 0) ?? []);
    return { caller, ...view };
  };
  const handlers = {
    ...editingHandlers(calls, open),
    ...leasingHandlers(calls, open),
    ...readingHandlers(calls, open),
  };
  const piped = { definition: taskService, handlers };
  return {
    ...handlers,
    Pipeline: calls.duplex((stream, call) => {
      // When its token ends, so does the stream, but only after the open calls have had their answers.
      const serving = new Scope([call.signal]);
      return within(serving, async (signal) => {
        await teams.authenticate({ ...call, refuse: serving.end }, { takesTaskToken: true });
        await servePipeline(stream, piped, signal);
      });
    }),
  };
}
