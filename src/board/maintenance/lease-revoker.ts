import type { Session } from '../../broker/connection/team-link.js';
import { hasExpired } from '../../core/team/grants.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Roster } from '../../core/team/roster.js';
import type { Lease } from '../../core/task/task.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { Board } from '../board.js';
import { releaseLease, unassign } from '../release.js';
import { TaskScan } from './task-scan.js';

const SCAN_EVERY_MS = 2000;

/**
 * Frees the tasks of hosts and tokens that are revoked or have expired. Every gateway does this, from the
 * roster alone.
 */
export class LeaseRevoker implements Service {
  readonly #board: Board;
  readonly #session: Session;
  readonly #log: Logger;
  readonly #loop: Loop;
  #unassignedUpToMs = 0;

  constructor(board: Board, session: Session, log: Logger) {
    this.#board = board;
    this.#session = session;
    this.#log = log;
    const run = (): Promise<void> =>
      this.#scan().catch((error: unknown) => {
        if (!session.signal.aborted) throw error;
      });
    this.#loop = new Loop({ job: "free revoked members' tasks", log, run, everyMs: SCAN_EVERY_MS });
  }

  start(): void {
    this.#loop.wake();
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #scan(): Promise<void> {
    const board = this.#board;
    // This also limits how long a gateway that missed a roster goes on accepting a revoked token.
    const roster = await this.#session.refreshRoster();
    const { revocations, hosts } = roster.record;
    const scan = new TaskScan(board.signal);
    const free = (ids: number[], isRevoked: (lease: Lease) => boolean): Promise<unknown> =>
      Promise.all(ids.map((id) => scan.attempt(id, () => this.#free(id, isRevoked))));
    for (const hash of endedCredentials(roster))
      await free(board.index.leasedWith(hash), (lease) => lease.credential === hash);
    for (const { type, name, agents, atMs } of revocations) {
      if (type === 'host' && !hosts.some((host) => host.name === name))
        await free(board.index.renewedBy(name), (lease) => lease.keeper === name);
      const gone = atMs > this.#unassignedUpToMs ? agents.filter((agent) => !roster.agent(agent)) : [];
      for (const { id, owner = '', status } of gone.length > 0 ? [...board.index.after(0)] : [])
        if (status === 'pending' && gone.includes(owner))
          await scan.attempt(id, () => unassign(board, id, owner));
    }
    scan.finish();
    this.#unassignedUpToMs = revocations.at(-1)?.atMs ?? 0;
  }

  async #free(id: number, isRevoked: (lease: Lease) => boolean): Promise<void> {
    const task = (await this.#board.read(id))?.task;
    if (!task?.lease || !isRevoked(task.lease)) return;
    await releaseLease(this.#board, task);
    this.#log.info({ task: id, owner: task.owner }, 'Freed a task whose holder is revoked or has expired');
  }
}

function endedCredentials({ record }: Roster): string[] {
  const tokens = record.agents.flatMap((agent) => (agent.type === 'token' ? agent.tokens : []));
  return [
    ...record.revocations.flatMap(({ secretHashes }) => secretHashes),
    ...tokens.filter((grant) => hasExpired(grant, Date.now())).map(({ secretHash }) => secretHash),
  ];
}
