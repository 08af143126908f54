import type { LoadedBoard } from '../../board/board-loader.js';
import type { Authenticator } from '../auth/authenticator.js';
import type { Caller } from '../auth/caller.js';
import { assertMayUseTasks } from '../auth/permissions.js';
import type { Call } from '../server/calls.js';

/** Authenticates a call, checks that its token may access the tasks in `taskIds`, and gives its team's board. */
export async function openBoard(
  auth: Authenticator,
  call: Call,
  { takesTaskToken = false, taskIds = [] }: { takesTaskToken?: boolean; taskIds?: number[] } = {},
): Promise<LoadedBoard & { caller: Caller }> {
  const caller = await auth.authenticate(call, { takesTaskToken });
  const view = await caller.boards.view(call.signal);
  await assertMayUseTasks(
    caller,
    view.board,
    taskIds.filter((id) => id > 0),
  );
  return { caller, ...view };
}
