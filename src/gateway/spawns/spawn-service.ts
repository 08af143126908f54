import { z } from 'zod';
import { type Board, boardUnreachableError } from '../../board/board.js';
import type { Session } from '../../broker/connection/team-link.js';
import { copyIn } from '../../broker/mail/copies.js';
import { PostriderError } from '../../core/errors.js';
import { receiptFor } from '../../core/mail/receipt.js';
import { cancel } from '../../core/task/edits.js';
import { type SpawnRecord, teammateSchema } from '../../core/task/spawn.js';
import { assertFitsTask, type StoredTask, withEvent } from '../../core/task/task.js';
import { nameSchema } from '../../core/team/names.js';
import { compareText } from '../../core/text/text.js';
import { validate } from '../../core/validate.js';
import { isFinished } from '../../core/vocabulary.js';
import { Scope, within } from '../../platform/async/abort.js';
import type { SpawnServiceHandlers } from '../../rpc/generated/postrider/v1/SpawnService.js';
import { agentOf } from '../auth/caller.js';
import { readTasks } from '../monitor/board-status.js';
import type { Calls } from '../server/calls.js';
import { keyField, orUnset, waitField } from '../server/request-fields.js';
import { wireTask } from '../server/response-fields.js';
import { codeIn } from '../tasks/task-files.js';
import { getSchema, openBoard } from '../tasks/task-requests.js';
import { hostHandlers, spawnOf } from './host-calls.js';
import { place, runningOf, silentAmong } from './placement.js';
import { askerOf, ifMayStop } from './spawn-access.js';

const optionalName = z.string().transform(orUnset).pipe(nameSchema.optional());
const spawnRequestSchema = z.object({
  profile: nameSchema,
  prompt: z.string(),
  name: optionalName,
  host: optionalName,
  idempotencyKey: keyField,
  teammate: teammateSchema.nullable().transform((teammate) => teammate ?? undefined),
});
const waitSchema = getSchema.extend({ wait: waitField });

/** Waits until the agent's record passes the test, or its task is finished. */
async function awaitSpawn(
  board: Board,
  { taskId, wait, signal }: { taskId: number; wait: number; signal: AbortSignal },
  test: (spawn: SpawnRecord) => boolean,
): Promise<StoredTask> {
  spawnOf(await board.get(taskId));
  function isOver(): boolean {
    const spawn = board.index.spawns.get(taskId)?.spawn;
    return !spawn || test(spawn);
  }
  await within(new Scope([signal, board.signal], wait), (waiting) =>
    board.index.changes.until(isOver, waiting),
  );
  signal.throwIfAborted();
  if (board.signal.aborted) throw boardUnreachableError();
  return board.get(taskId);
}

/** An agent that is ended has done as it was asked, so those requests need not come back as failed. */
async function settleShutdownRequests({ mail, receipts }: Session, to: string): Promise<void> {
  for await (const batch of mail.find({ to })) {
    const requests = batch.envelopes.filter(({ kind }) => kind === 'shutdown_request');
    await receipts.store(requests.map((envelope) => receiptFor(copyIn(batch, envelope), 'done')));
  }
}

function stopped(task: StoredTask, by: string): StoredTask {
  const spawn = spawnOf(task);
  if (isFinished(task.status) || spawn.stoppedBy) return task;
  const marked = { ...task, spawn: { ...spawn, stoppedBy: by } };
  return task.status === 'pending' ? cancel(marked, by) : withEvent(marked, 'task.updated', by);
}

export function spawnHandlers(calls: Calls): SpawnServiceHandlers {
  return {
    ...hostHandlers(calls),

    ListProfiles: calls.unary(async (_request, caller) => {
      const { board } = await openBoard(caller);
      const { profiles } = (await caller.session.refreshRoster()).record;
      await board.catchUp();
      const sorted = profiles.toSorted((a, b) => compareText(a.name, b.name) || compareText(a.host, b.host));
      return { profiles: sorted.map((profile) => ({ ...profile, running: runningOf(board, profile) })) };
    }),

    Spawn: calls.unary(async (request, caller) => {
      const { board } = await openBoard(caller);
      const { idempotencyKey: key, ...fields } = validate(spawnRequestSchema, request);
      assertFitsTask('The prompt', fields.prompt);
      const asker = askerOf(caller, await agentOf(caller, request.agent));
      const code = request.code ? codeIn(request) : undefined;
      return {
        task: wireTask(await place(caller.session, board, { ...fields, ...asker, code, key }), board),
      };
    }),

    AwaitStart: calls.unary(async (request, caller) => {
      const { board } = await openBoard(caller, [request.taskId]);
      const waiting = { ...validate(waitSchema, request), signal: caller.signal };
      return { task: wireTask(await awaitSpawn(board, waiting, ({ hasStarted }) => hasStarted), board) };
    }),

    ListSpawns: calls.unary(async (_request, caller) => {
      const { board } = await openBoard(caller);
      await board.catchUp();
      const tasks = await readTasks(
        board,
        [...board.index.spawns.values()].sort((a, b) => a.id - b.id),
      );
      return {
        tasks: tasks.map((task) =>
          wireTask({ ...task, description: '', code: undefined, outputs: undefined }, board),
        ),
        silentHosts: await silentAmong(
          caller.session,
          tasks.map((task) => spawnOf(task).host),
        ),
      };
    }),

    StopSpawn: calls.unary(async (request, caller) => {
      const { board } = await openBoard(caller, [request.taskId]);
      const { taskId } = validate(getSchema, request);
      const by = await agentOf(caller, request.agent);
      const task = ifMayStop(caller, await board.get(taskId), by);
      const { name } = spawnOf(task);
      if (request.checkOnly || isFinished(task.status)) return {};
      if (caller.session.roster().agent(name)?.type === 'token')
        await settleShutdownRequests(caller.session, name);
      await board.change(taskId, (current) => stopped(current, by));
      return {};
    }),

    SyncSpawn: calls.unary(async (request, caller) => {
      const { board } = await openBoard(caller, [request.taskId]);
      const waiting = { ...validate(waitSchema, request), signal: caller.signal };
      const asking = await board.change(waiting.taskId, (task) => {
        const { syncs, ...spawn } = spawnOf(task);
        if (isFinished(task.status) || !spawn.hasStarted) return task;
        return { ...task, spawn: { ...spawn, syncs: { ...syncs, asked: syncs.asked + 1 } } };
      });
      const isAnswered = ({ syncs }: SpawnRecord): boolean => syncs.answered >= spawnOf(asking).syncs.asked;
      const task = await awaitSpawn(board, waiting, isAnswered);
      const spawn = spawnOf(task);
      const why = isAnswered(spawn) ? spawn.syncs.error : 'its relay has not answered in time';
      if (why && !isFinished(task.status))
        throw new PostriderError(
          'wrong_state',
          `Host ${spawn.host} has not sent the work of ${spawn.name}: ${why}`,
        );
      return { task: wireTask(task, board) };
    }),
  };
}
