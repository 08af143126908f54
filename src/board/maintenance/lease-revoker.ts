import type { Session } from '../../broker/connection/team-link.js';
import { hasExpired } from '../../core/team/grants.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Roster } from '../../core/team/roster.js';
import type { StoredTask } from '../../core/task/task.js';
import { Loop } from '../../platform/async/loop.js';
import type { Board } from '../board.js';
import { giveBack } from '../claims.js';
import { unassign } from '../releasing.js';
import { TaskPass } from './task-pass.js';

const LOOK_EVERY_MS = 2000;

/** Frees the tasks of hosts and tokens that are revoked or have expired. Every gateway does, from the roster alone. */
export function startLeaseRevoker(board: Board, session: Session, log: Logger): Loop {
  let unassignedUpToMs = 0;

  async function free(
    round: TaskPass,
    ids: number[],
    isTheirs: (task: StoredTask) => boolean,
  ): Promise<void> {
    async function freeOne(id: number): Promise<void> {
      const task = (await board.read(id))?.task;
      if (!task?.lease || !isTheirs(task)) return;
      await giveBack(board, task);
      log.info({ task: id, owner: task.owner }, 'Freed a task whose holder is revoked or has expired');
    }
    await Promise.all(ids.map((id) => round.attempt(id, () => freeOne(id))));
  }

  async function run(): Promise<void> {
    // Asking also bounds how long a gateway that missed a roster goes on taking a revoked token.
    const roster = await session.refreshRoster();
    const { revocations, hosts } = roster.record;
    const round = new TaskPass(board.signal);
    for (const hash of endedCredentials(roster))
      await free(round, board.index.leasedWith(hash), ({ lease }) => lease?.credential === hash);
    for (const { type, name, agents, atMs } of revocations) {
      if (type === 'host' && !hosts.some((host) => host.name === name))
        await free(round, board.index.keptBy(name), ({ lease }) => lease?.keeper === name);
      const gone = atMs > unassignedUpToMs ? agents.filter((agent) => !roster.agent(agent)) : [];
      for (const { id, owner = '', status } of gone.length > 0 ? [...board.index.after(0)] : [])
        if (status === 'pending' && gone.includes(owner))
          await round.attempt(id, () => unassign(board, id, owner));
    }
    round.finish();
    unassignedUpToMs = revocations.at(-1)?.atMs ?? 0;
  }

  const quietly = (): Promise<void> =>
    run().catch((error: unknown) => {
      if (!session.signal.aborted) throw error;
    });
  const loop = new Loop({ job: "free revoked members' tasks", log, run: quietly, everyMs: LOOK_EVERY_MS });
  loop.wake();
  return loop;
}

function endedCredentials({ record }: Roster): string[] {
  const tokens = record.agents.flatMap((agent) => (agent.type === 'token' ? agent.tokens : []));
  return [
    ...record.revocations.flatMap(({ secretHashes }) => secretHashes),
    ...tokens.filter((grant) => hasExpired(grant, Date.now())).map(({ secretHash }) => secretHash),
  ];
}
