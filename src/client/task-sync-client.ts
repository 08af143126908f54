import { HOUR } from '../core/text/duration.js';
import {
  type BoardTask,
  boardTaskSchema,
  type EditOutcome,
  editOutcomeSchema,
  type FileEdit,
} from '../core/task/task-view.js';
import { validate } from '../core/validate.js';
import { within } from '../platform/async/abort.js';
import type { FollowBoardResponse__Output as Response } from '../rpc/generated/postrider/v1/FollowBoardResponse.js';
import { mirrorService } from '../rpc/services.js';
import { wireTime } from '../rpc/wire-values.js';
import { Channel, type ChannelOptions } from './transport/channel.js';
import { withCodeFrom } from './code.js';

interface LeaseOptions {
  ttlMs: number;
  signal: AbortSignal;
}

/** The calls by which a relay syncs task files with the board. The package does not export it. */
export class TaskSyncClient {
  readonly #channel: Channel;

  constructor(options: ChannelOptions) {
    this.#channel = new Channel(options);
  }

  /**
   * Gives every task, then undefined, then each change. It throws when it is cut, since the board may then be
   * another.
   */
  follow(listener: (task: BoardTask | undefined) => void, signal: AbortSignal): Promise<void> {
    return within(this.#channel.scope(signal), async (reading) => {
      try {
        const stream = await this.#channel.stream(mirrorService.FollowBoard, {}, reading);
        for await (const { taskJson } of stream as AsyncIterable<Response>)
          listener(taskJson ? validate(boardTaskSchema, JSON.parse(taskJson), 'A task') : undefined);
      } catch (cause) {
        throw this.#channel.errorFrom(cause, reading);
      }
    });
  }

  async apply(edit: FileEdit, { ttlMs, signal }: LeaseOptions): Promise<EditOutcome> {
    const request = { editJson: JSON.stringify(edit), ttl: wireTime(ttlMs) };
    // As long as a gate may run.
    const { outcomeJson } = await this.#channel.call(mirrorService.ApplyFileEdit, () => request, {
      signal,
      workMs: HOUR,
    });
    return validate(editOutcomeSchema, JSON.parse(outcomeJson), 'The outcome');
  }

  /** For a change that gives the task to a queue: the work tree at `folder` goes with it. */
  offer(
    change: Extract<FileEdit, { type: 'change' }>,
    folder: string,
    options: LeaseOptions,
  ): Promise<EditOutcome> {
    return withCodeFrom(this.#channel, folder, options, (code) =>
      this.apply({ ...change, type: 'offer', code }, options),
    );
  }

  async keepClaims(stopped: string[], { ttlMs, signal }: LeaseOptions): Promise<void> {
    await this.#channel.call(mirrorService.KeepClaims, () => ({ stopped, ttl: wireTime(ttlMs) }), { signal });
  }

  close(): void {
    this.#channel.close();
  }
}
