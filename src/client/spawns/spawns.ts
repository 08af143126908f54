import { randomUUID } from 'node:crypto';
import { hasCode, PostriderError } from '../../core/errors.js';
import { CLAIM_WITHIN_MS } from '../../core/task/spawn.js';
import { assertFitsTask } from '../../core/task/task.js';
import { formatDuration, MINUTE, SECOND } from '../../core/text/duration.js';
import { quoted } from '../../core/text/text.js';
import { isFinished } from '../../core/vocabulary.js';
import { Scope, within } from '../../platform/async/abort.js';
import { spawnService } from '../../rpc/services.js';
import { withCodeFrom } from '../code.js';
import { shutdown } from '../coordination.js';
import { duration, requiredText, text } from '../fields.js';
import { ifHubKnows } from '../outages.js';
import { taskFromWire } from '../tasks/task-fields.js';
import type { Task, Tasks } from '../tasks/task-types.js';
import type { Channel } from '../transport/channel.js';
import type { Code } from '../types.js';
import type { NewAgent, SpawnedAgent, Spawns, StartOptions, StopOptions } from './spawn-types.js';

/** An agent that has agreed to shut down gets this long to exit by itself. */
const EXIT_MS = 3 * SECOND;

const ifKnown = <T>(call: Promise<T>): Promise<T> => ifHubKnows('spawn agents', call);

function agentOf(
  { id: taskId, status, createdBy: parent, createdAt: since, spawn }: Task,
  isSilent = false,
): SpawnedAgent {
  const { name = '', profile = '', host = '', hasStarted, stoppedBy } = spawn ?? {};
  const seen = stoppedBy ? 'stopping' : hasStarted ? 'running' : 'starting';
  const state = isFinished(status) ? 'ended' : isSilent ? 'unknown' : seen;
  return { name, taskId, profile, host, parent, state, since };
}

async function request(channel: Channel, agent: NewAgent, options: StartOptions): Promise<Task> {
  const fields = {
    profile: requiredText('profile', agent.profile),
    prompt: text('prompt', agent.prompt),
    name: text('name', agent.name),
    host: text('host', agent.host),
    teammate: agent.teammate,
    idempotencyKey: text('idempotencyKey', agent.idempotencyKey) || randomUUID(),
    agent: options.agent,
  };
  assertFitsTask('The prompt', fields.prompt);
  // Not cancelled, or an agent could start whose task nobody knows.
  const call = (code?: Code) =>
    ifKnown(channel.call(spawnService.Spawn, () => ({ ...fields, code }), { workMs: 5 * SECOND }));
  return taskFromWire(
    await (agent.codeFrom === undefined ? call() : withCodeFrom(channel, agent.codeFrom, options, call)),
  );
}

async function start(channel: Channel, newAgent: NewAgent, options: StartOptions): Promise<SpawnedAgent> {
  const { agent, signal, waitMs = Infinity } = options;
  const waitEndsAt = performance.now() + waitMs;
  let task = await request(channel, newAgent, options);
  const { taskId, name, host } = agentOf(task);
  const stop = () => channel.call(spawnService.StopSpawn, () => ({ taskId, agent })).catch(() => undefined);
  async function wait(ms: number): Promise<Task> {
    const fields = (leftMs: number) => ({ taskId, wait: duration('waitMs', leftMs) });
    return taskFromWire(await channel.call(spawnService.AwaitStart, fields, { signal, waitMs: ms }));
  }
  while (agentOf(task).state !== 'ended' && !task.spawn?.hasStarted && performance.now() < waitEndsAt) {
    const ms = Math.min(CLAIM_WITHIN_MS, waitEndsAt - performance.now());
    task = await wait(ms).catch(async (error: unknown) => {
      if (hasCode(error, 'cancelled')) await stop();
      throw error;
    });
    if (task.status !== 'pending' || ms < CLAIM_WITHIN_MS) continue;
    await stop();
    const text = `${name} did not start: host ${host} did not take the request within ${formatDuration(ms)}`;
    throw new PostriderError('wrong_state', text, { reason: 'start_failed', subject: name });
  }
  if (task.spawn?.hasStarted || !isFinished(task.status)) return agentOf(task);
  const cause = task.errors.at(-1)?.reason ?? 'it was stopped';
  throw new PostriderError('wrong_state', `${name} did not start on host ${host}: ${cause}`, {
    reason: 'start_failed',
    subject: name,
  });
}

async function stop(
  channel: Channel,
  tasks: Tasks,
  { name, taskId, state }: SpawnedAgent,
  options: StopOptions,
): Promise<Task> {
  const { agent, signal, graceMs = 10 * SECOND, waitMs = MINUTE } = options;
  const order = (checkOnly: boolean) =>
    channel.call(spawnService.StopSpawn, () => ({ taskId, agent, checkOnly }), { signal });
  const untilEnded = (ms: number, until = signal) => tasks.wait({ ids: [taskId], waitMs: ms, signal: until });
  if (state === 'running' && graceMs > 0) {
    await order(true);
    await within(new Scope([signal]), async (asking) => {
      const reason = 'You are being stopped. Commit your work and finish now.';
      const asked = shutdown(channel, name, { agent, reason, waitMs: graceMs, signal: asking }).then(
        (answer) => answer && untilEnded(Math.min(graceMs, EXIT_MS), asking),
      );
      // It may end without an answer, and the request then comes back.
      await Promise.race([asked, untilEnded(Infinity, asking)].map((step) => step.catch(() => undefined)));
    });
  }
  await order(false);
  await untilEnded(waitMs);
  return tasks.get(taskId, { signal });
}

/** The implementation of `Postrider.spawns`. */
export function spawnsOn(channel: Channel, tasks: Tasks): Spawns {
  const spawns: Spawns = {
    async profiles(options) {
      const { profiles } = await ifKnown(channel.call(spawnService.ListProfiles, () => ({}), options));
      return profiles.map(({ client, ...profile }) => ({ ...profile, ...(client && { client }) }));
    },

    start: (agent, options = {}) => start(channel, agent, options),

    async list({ signal } = {}) {
      const listed = await ifKnown(
        channel.call(spawnService.ListSpawns, () => ({}), { signal, workMs: 5 * SECOND }),
      );
      return listed.tasks.map((task) =>
        agentOf(taskFromWire({ task }), listed.silentHosts.includes(task.spawn?.host ?? '')),
      );
    },

    async stop(name, options = {}) {
      const found = (await spawns.list(options)).find((agent) => agent.name === name);
      if (found) return stop(channel, tasks, found, options);
      throw new PostriderError(
        'not_found',
        `No spawned agent is named ${quoted(name)}. "postrider ps" lists them`,
      );
    },
  };
  return spawns;
}
