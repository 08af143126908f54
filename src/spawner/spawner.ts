import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { SpawnHostClient, type SpawnOrder } from '../client/spawns/spawn-host-client.js';
import { tokenOf } from '../config/host-home.js';
import type { HostProfile } from '../config/profiles.js';
import { SpawnFolder, spawnsRoot, type SpawnState } from '../config/spawn-folder.js';
import { FORMAT_VERSION } from '../core/validate.js';
import { Loop } from '../platform/async/loop.js';
import type { Service } from '../platform/async/service.js';
import { removeFolder } from '../platform/fs/scratch.js';
import { AgentRun } from './agent-run.js';
import type { SpawnContext } from './spawn-context.js';

/** Runs the agents that one team asks this host for, and finds those again that ran before a restart. */
export class Spawner implements Service {
  readonly #context: SpawnContext;
  readonly #stopping = new AbortController();
  readonly #runs = new Map<string, { taskId: number; run: AgentRun; loop: Loop }>();
  readonly #follower: Loop;
  readonly #starter: Loop;
  /** Requests that this relay has dealt with, and which an order that was on its way may still call pending. */
  readonly #over = new Set<number>();
  #orders: SpawnOrder[] = [];

  constructor(shared: Omit<SpawnContext, 'hub' | 'signal'>) {
    const { mounter, log } = shared;
    const hub = new SpawnHostClient({ token: tokenOf(mounter.membership), address: '' });
    this.#context = { ...shared, hub, signal: this.#stopping.signal };
    this.#follower = new Loop({ job: 'hear requests to spawn', log, run: () => this.#follow() });
    this.#starter = new Loop({ job: 'take requests to spawn', log, run: () => this.#startAll() });
  }

  start(): void {
    this.#starter.wake();
    this.#follower.wake();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await Promise.all([this.#follower.stop(), this.#starter.stop()]);
    await Promise.all([...this.#runs.values()].map(({ loop }) => loop.stop()));
    this.#context.hub.close();
  }

  /** The commands that are running. A client shows for itself that it is there. */
  commands(): string[] {
    return [...this.#runs.values()].flatMap(({ run: { agent } }) =>
      agent?.profile.command ? agent.name : [],
    );
  }

  async #follow(): Promise<number> {
    for await (const orders of this.#context.hub.orders(this.#context.signal)) {
      this.#context.log.problems.delete(this.#follower);
      this.#orders = orders;
      for (const id of this.#over) if (!orders.some(({ taskId }) => taskId === id)) this.#over.delete(id);
      this.#starter.wake();
    }
    return 0;
  }

  async #startAll(): Promise<void> {
    const { home, membership } = this.#context.mounter;
    const errors: unknown[] = [];
    for (const folder of SpawnFolder.allIn(home.folder, membership.team)) {
      // One damaged record holds up no other agent.
      if (!this.#runs.has(folder.path))
        await this.#resume(folder).catch((error: unknown) => errors.push(error));
    }
    for (const { taskId, isPending } of this.#orders) {
      if (
        !isPending ||
        this.#over.has(taskId) ||
        [...this.#runs.values()].some((known) => known.taskId === taskId)
      )
        continue;
      const state = { version: FORMAT_VERSION, taskId, key: randomBytes(16).toString('hex') } as const;
      const folder = new SpawnFolder(
        join(spawnsRoot(home.folder, membership.team), `${taskId}-${state.key.slice(0, 6)}`),
      );
      await folder.state.write(state);
      this.#begin(folder, state);
    }
    for (const { taskId, run } of this.#runs.values())
      run.order = this.#orders.find((order) => order.taskId === taskId);
    for (const error of errors) throw error;
  }

  async #resume(folder: SpawnFolder): Promise<void> {
    const state = folder.state.read();
    // A crash came before its record was written, or while its folder was being removed.
    if (!state) await removeFolder(folder.path);
    else this.#begin(folder, state);
  }

  #begin(folder: SpawnFolder, state: SpawnState): void {
    const { taskId } = state;
    const runningOf = (profile: HostProfile): number =>
      [...this.#runs.values()].filter(({ run }) => run.agent?.profile.name === profile.name).length;
    const run = new AgentRun(this.#context, folder, state, runningOf);
    const loop = new Loop({
      job: `run the agent of task ${taskId}`,
      log: this.#context.log,
      run: async () => {
        await run.run();
        this.#over.add(taskId);
        this.#runs.delete(folder.path);
      },
    });
    this.#runs.set(folder.path, { taskId, run, loop });
    loop.wake();
  }
}
