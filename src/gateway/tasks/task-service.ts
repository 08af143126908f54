import { Scope, within } from '../../platform/async/abort.js';
import type { TaskServiceHandlers } from '../../rpc/generated/postrider/v1/TaskService.js';
import { taskService } from '../../rpc/services.js';
import type { Calls } from '../server/calls.js';
import type { Authenticator } from '../auth/authenticator.js';
import { servePipeline } from '../server/pipeline.js';
import { editingHandlers } from './task-editing.js';
import { leasingHandlers } from './task-leasing.js';
import { readingHandlers } from './task-reading.js';

export function taskHandlers(calls: Calls, auth: Authenticator): TaskServiceHandlers {
  const handlers = {
    ...editingHandlers(calls, auth),
    ...leasingHandlers(calls, auth),
    ...readingHandlers(calls, auth),
  };
  const piped = { definition: taskService, handlers };
  return {
    ...handlers,
    Pipeline: calls.duplex((stream, call) => {
      // When its token ends, so does the stream, but only after the open calls have had their answers.
      const serving = new Scope([call.signal]);
      return within(serving, async (signal) => {
        await auth.authenticate({ ...call, refuse: serving.end }, { takesTaskToken: true });
        await servePipeline(stream, piped, signal);
      });
    }),
  };
}
