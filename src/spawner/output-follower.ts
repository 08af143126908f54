import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import type { TaskLog } from '../client/tasks/task-types.js';
import { MIB } from '../core/mail/limits.js';
import { statOf } from '../platform/fs/confined-files.js';

const sizeOf = (path: string): number => statOf(path)?.size ?? 0;

/** At most that many bytes. */
export function endOf(path: string, bytes: number): Promise<Buffer> {
  const size = sizeOf(path);
  return size === 0 ? Promise.resolve(Buffer.alloc(0)) : buffer(createReadStream(path, { start: Math.max(0, size - bytes) }));
}

/** Passes a command's output from its file to its task's log. After a restart, the hub drops what it has had. */
export class OutputFollower {
  readonly #path: string;
  readonly #log: TaskLog;
  #offset: number;

  constructor(path: string, openLog: (offset: number) => TaskLog) {
    this.#path = path;
    this.#offset = Math.max(0, sizeOf(path) - MIB);
    this.#log = openLog(this.#offset);
  }

  async readOn(): Promise<void> {
    const size = sizeOf(this.#path);
    if (size <= this.#offset) return;
    for await (const chunk of createReadStream(this.#path, { start: this.#offset, end: size - 1 })) this.#log.write(chunk as Buffer);
    this.#offset = size;
  }

  async close(): Promise<void> {
    await this.readOn();
    await this.#log.close();
  }
}
