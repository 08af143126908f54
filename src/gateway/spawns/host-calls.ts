// The calls by which a host takes requests to spawn, and reports on its agents.
import { z } from 'zod';
import type { Board } from '../../board/board.js';
import { releaseTasksOf } from '../../board/release.js';
import type { Session } from '../../broker/connection/team-link.js';
import { PostriderError } from '../../core/errors.js';
import { idInGroup } from '../../core/mail/message-id.js';
import type { Mail } from '../../core/mail/message.js';
import { claim, currentLease, fail } from '../../core/task/leases.js';
import { CLAIM_WITHIN_MS, type SpawnRecord } from '../../core/task/spawn.js';
import { type StoredTask, withEvent, withOutputs } from '../../core/task/task.js';
import { nameSchema, POSTMASTER } from '../../core/team/names.js';
import { livesOn } from '../../core/team/session-names.js';
import { DAY, formatDuration } from '../../core/text/duration.js';
import { shortened } from '../../core/text/text.js';
import { validate } from '../../core/validate.js';
import { digestOf, groupFrom, newSecret } from '../../identity/secrets.js';
import type { SpawnOrder } from '../../rpc/generated/postrider/v1/SpawnOrder.js';
import type { SpawnServiceHandlers } from '../../rpc/generated/postrider/v1/SpawnService.js';
import type { Caller } from '../auth/caller.js';
import type { Calls } from '../server/calls.js';
import { wireTask } from '../server/response-fields.js';
import { endWithOutputs } from '../tasks/task-files.js';
import { boardForHost, getSchema, leaseSchema } from '../tasks/task-requests.js';

const claimSchema = getSchema.extend({ key: z.string().min(16).max(256) });
const reportSchema = leaseSchema.extend({ sync: z.int(), syncError: z.string() });

export function spawnOf({ id, spawn }: StoredTask): SpawnRecord {
  if (spawn) return spawn;
  throw new PostriderError('invalid', `Task ${id} does not stand for a spawned agent`);
}

function ordersFor({ index }: Board, host: string): SpawnOrder[] {
  return [...index.spawns.values()]
    .sort((a, b) => a.id - b.id)
    .flatMap(({ id: taskId, status, spawn }) => {
      if (spawn?.host !== host) return [];
      const { stoppedBy, syncs } = spawn;
      return {
        taskId,
        isPending: status === 'pending',
        stoppedBy,
        sync: syncs.asked > syncs.answered ? syncs.asked : 0,
      };
    });
}

function claimed(task: StoredTask, { principal }: Caller, key: string): StoredTask {
  const { name, host } = spawnOf(task);
  if (host !== principal.name) throw new PostriderError('denied', `Only host ${host} may start ${name}`);
  const claimKey = digestOf('spawn', host, key);
  if (task.lease?.claimKey === claimKey) return task;
  const secret = newSecret();
  const held = claim(task, name, { secret, ttlMs: DAY, claimKey, credential: principal.grant.secretHash });
  if (Date.now() - Date.parse(task.createdAt) < CLAIM_WITHIN_MS) return held;
  return fail(
    held,
    secret,
    `Host ${host} did not take the request within ${formatDuration(CLAIM_WITHIN_MS)}`,
  );
}

/** The same ids each time, so that mail stored twice arrives once. */
async function sendFirstMail({ mail }: Session, task: StoredTask): Promise<void> {
  const { id, createdAt, createdBy, description, priority, code } = task;
  const { name, host, isClient, teammate } = spawnOf(task);
  const message = (from: string, kind: Mail['kind'], body: string): [Mail] => [
    {
      id: idInGroup(groupFrom('spawned', kind, createdAt, id), 0),
      from,
      kind,
      priority,
      createdAt,
      content: { body },
    },
  ];
  if (isClient && description) await mail.store(name, message(createdBy, 'message', description));
  // Anybody else has had this from the call itself.
  if (!teammate) return;
  const where = code
    ? `with a copy of your code. Its changes do not show in your folder: "postrider task pull ${id}" gets them at any time`
    : 'in a folder of that host, and without your code';
  await mail.store(
    createdBy,
    message(POSTMASTER, 'notice', `${name} runs on host ${host} as task ${id}, ${where}.`),
  );
}

function started(task: StoredTask, lease: string): StoredTask {
  currentLease(task, lease);
  const spawn = spawnOf(task);
  return spawn.hasStarted
    ? task
    : withEvent({ ...task, spawn: { ...spawn, hasStarted: true } }, 'task.updated', spawn.name);
}

function synced(
  task: StoredTask,
  report: z.infer<typeof reportSchema>,
  outputs: StoredTask['outputs'],
): StoredTask {
  currentLease(task, report.lease);
  const { syncs, ...spawn } = spawnOf(task);
  if (syncs.answered >= report.sync) return task;
  const answer = {
    asked: syncs.asked,
    answered: report.sync,
    error: shortened(report.syncError, 1000) || undefined,
  };
  return withOutputs(
    withEvent({ ...task, spawn: { ...spawn, syncs: answer } }, 'task.updated', spawn.name),
    outputs,
  );
}

export function hostHandlers(
  calls: Calls,
): Pick<SpawnServiceHandlers, 'FollowSpawns' | 'ClaimSpawn' | 'ReportSpawn' | 'FreeAgentTasks'> {
  return {
    FollowSpawns: calls.stream(async (_request, caller, write) => {
      const board = await boardForHost(caller);
      const current = (): SpawnOrder[] => ordersFor(board, caller.principal.name);
      await board.catchUp();
      await board.runStream(caller.signal, async (signal) => {
        while (!signal.aborted) {
          const orders = current();
          const sent = JSON.stringify(orders);
          await write({ orders });
          await board.index.spawnChanges.until(() => JSON.stringify(current()) !== sent, signal);
        }
      });
    }),

    ClaimSpawn: calls.unary(async (request, caller) => {
      const board = await boardForHost(caller);
      const { taskId, key } = validate(claimSchema, request);
      const task = await board.change(taskId, (current) => claimed(current, caller, key));
      if (!task.lease) throw new PostriderError('wrong_state', `Task ${taskId} has waited too long`);
      return { task: wireTask(task, board), lease: task.lease.secret };
    }),

    ReportSpawn: calls.unary(async (request, caller) => {
      const board = await boardForHost(caller);
      const report = validate(reportSchema, request);
      const { taskId, lease } = report;
      const task = await board.get(taskId);
      currentLease(task, lease);
      const { hasStarted, syncs } = spawnOf(task);
      if (report.sync > syncs.answered) {
        await endWithOutputs({ session: caller.session, board }, request, (outputs) =>
          board.change(taskId, (current) => synced(current, report, outputs)),
        );
      } else if (!hasStarted) {
        // First, so that the prompt comes before whatever the parent sends next.
        await sendFirstMail(caller.session, task);
        await board.change(taskId, (current) => started(current, lease));
      }
      return {};
    }),

    FreeAgentTasks: calls.unary(async (request, caller) => {
      const board = await boardForHost(caller);
      const { agent } = validate(z.object({ agent: nameSchema }), request);
      if (livesOn(await caller.session.refreshRoster(), caller.principal.name, agent))
        await releaseTasksOf(board, agent, { isAskedByRelay: true });
      return {};
    }),
  };
}
