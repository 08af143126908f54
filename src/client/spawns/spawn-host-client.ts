import type { SpawnOrder__Output as SpawnOrder } from '../../rpc/generated/postrider/v1/SpawnOrder.js';
import { spawnService } from '../../rpc/services.js';
import { taskFromWire } from '../tasks/task-fields.js';
import type { ClaimedTask, TaskLease, TaskOutputs } from '../tasks/task-types.js';
import { Channel, type ChannelOptions } from '../transport/channel.js';
import { resumedStream } from '../transport/resumed-stream.js';

export type { SpawnOrder };

/** The calls by which a relay runs spawned agents. The package does not export it. */
export class SpawnHostClient {
  readonly #channel: Channel;

  constructor(options: ChannelOptions) {
    this.#channel = new Channel(options);
  }

  async *orders(signal: AbortSignal): AsyncGenerator<SpawnOrder[]> {
    for await (const { orders } of resumedStream(this.#channel, spawnService.FollowSpawns, () => ({}), {
      signal,
    }))
      yield orders;
  }

  async claim(taskId: number, key: string, signal: AbortSignal): Promise<ClaimedTask> {
    const claimed = await this.#channel.call(spawnService.ClaimSpawn, () => ({ taskId, key }), { signal });
    return { ...taskFromWire(claimed), lease: claimed.lease };
  }

  /** With no `sync`, it says that the agent has started. */
  async report(
    { id: taskId, lease }: TaskLease,
    report: { sync?: number; outputs?: TaskOutputs; syncError?: string },
    signal: AbortSignal,
  ): Promise<void> {
    await this.#channel.call(spawnService.ReportSpawn, () => ({ taskId, lease, ...report }), { signal });
  }

  async freeTasksOf(agent: string, signal: AbortSignal): Promise<void> {
    await this.#channel.call(spawnService.FreeAgentTasks, () => ({ agent }), { signal });
  }

  close(): void {
    this.#channel.close();
  }
}
