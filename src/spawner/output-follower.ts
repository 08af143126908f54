import { createReadStream, rmSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import type { TaskLog } from '../client/tasks/task-types.js';
import { MIB } from '../core/mail/limits.js';
import { shellWord } from '../core/text/text.js';
import { namesIn, statOf } from '../platform/fs/confined-files.js';

const SEGMENT_BYTES = MIB;

/** Writes its input to a folder in segments, so that the old ones can be deleted while it runs. */
export const commandToKeepOutput = (folder: string): string =>
  `split -b ${SEGMENT_BYTES} -a 6 - ${shellWord(join(folder, 'x'))}`;

/** `split` counts in letters. */
const numberOf = (name: string): number =>
  Buffer.from(name.slice(1)).reduce((sum, letter) => 26 * sum + letter - 0x61, 0);

/** Passes a command's output from its folder to its task's log. After a restart, the hub drops what it has had. */
export class OutputFollower {
  readonly #folder: string;
  readonly #log: TaskLog;
  #offset: number;

  constructor(folder: string, openLog: (offset: number) => TaskLog) {
    this.#folder = folder;
    this.#offset = this.#before(SEGMENT_BYTES);
    this.#log = openLog(this.#offset);
  }

  async readOn(): Promise<void> {
    for await (const chunk of this.#from(this.#offset)) {
      this.#log.write(chunk);
      this.#offset += chunk.length;
    }
    for (const { path, end } of this.#segments()) if (end <= this.#offset - SEGMENT_BYTES) rmSync(path);
  }

  async close(): Promise<void> {
    await this.readOn();
    await this.#log.close();
  }

  /** At most that many bytes. */
  end(bytes: number): Promise<Buffer> {
    return buffer(this.#from(this.#before(bytes)));
  }

  #before(bytes: number): number {
    return Math.max(0, (this.#segments().at(-1)?.end ?? 0) - bytes);
  }

  #segments(): { path: string; start: number; end: number }[] {
    const names = namesIn(this.#folder).filter((name) => /^x[a-z]{6}$/.test(name));
    return names.sort().map((name) => {
      const [path, start] = [join(this.#folder, name), SEGMENT_BYTES * numberOf(name)];
      return { path, start, end: start + (statOf(path)?.size ?? 0) };
    });
  }

  async *#from(offset: number): AsyncGenerator<Buffer> {
    for (const { path, start, end } of this.#segments())
      if (end > Math.max(start, offset))
        yield* createReadStream(path, { start: Math.max(0, offset - start), end: end - start - 1 });
  }
}
