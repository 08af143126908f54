import { hasExpired } from '../../core/team/grants.js';
import type { Roster } from '../../core/team/roster.js';
import type { Lease } from '../../core/task/task.js';
import { Loop } from '../../platform/async/loop.js';
import { releaseLease, unassign } from '../release.js';
import { type JobContext, SCAN_EVERY_MS, TaskScan } from './task-scan.js';

/**
 * Frees the tasks of hosts and tokens that are revoked or have expired. Every gateway does this, from the
 * roster alone.
 */
export function createLeaseRevoker({ board, session, log }: JobContext): Loop {
  let unassignedUpToMs = 0;

  async function freeAll(): Promise<void> {
    // This also limits how long a gateway that missed a roster goes on accepting a revoked token.
    const roster = await session.refreshRoster();
    const { revocations, hosts } = roster.record;
    const scan = new TaskScan(board.signal);
    const free = (ids: number[], isRevoked: (lease: Lease) => boolean): Promise<unknown> =>
      Promise.all(ids.map((id) => scan.attempt(id, () => freeIfRevoked(id, isRevoked))));
    for (const hash of endedCredentials(roster))
      await free(board.index.leasedWith(hash), (lease) => lease.credential === hash);
    for (const { type, name, agents, atMs } of revocations) {
      if (type === 'host' && !hosts.some((host) => host.name === name))
        await free(board.index.renewedBy(name), (lease) => lease.keeper === name);
      const gone = atMs > unassignedUpToMs ? agents.filter((agent) => !roster.agent(agent)) : [];
      for (const { id, owner = '', status } of gone.length > 0 ? [...board.index.after(0)] : [])
        if (status === 'pending' && gone.includes(owner))
          await scan.attempt(id, () => unassign(board, id, owner));
    }
    scan.finish();
    unassignedUpToMs = revocations.at(-1)?.atMs ?? 0;
  }

  async function freeIfRevoked(id: number, isRevoked: (lease: Lease) => boolean): Promise<void> {
    const task = (await board.read(id))?.task;
    if (!task?.lease || !isRevoked(task.lease)) return;
    await releaseLease(board, task);
    log.info({ task: id, owner: task.owner }, 'Freed a task whose holder is revoked or has expired');
  }

  const run = (): Promise<void> =>
    freeAll().catch((error: unknown) => {
      if (!session.signal.aborted) throw error;
    });
  return new Loop({ job: "free revoked members' tasks", log, run, everyMs: SCAN_EVERY_MS });
}

function endedCredentials({ record }: Roster): string[] {
  const tokens = record.agents.flatMap((agent) => (agent.type === 'token' ? agent.tokens : []));
  return [
    ...record.revocations.flatMap(({ secretHashes }) => secretHashes),
    ...tokens.filter((grant) => hasExpired(grant, Date.now())).map(({ secretHash }) => secretHash),
  ];
}
