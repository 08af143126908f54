import { closeSync, constants, openSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { syncAndClose, syncPath } from '../../../platform/fs/durable-files.js';
import { allFinished } from '../../../platform/async/promises.js';

const { O_WRONLY, O_CREAT, O_EXCL, O_NOFOLLOW, O_NONBLOCK } = constants;

/**
 * Where files wait for their rename into an inbox. After a crash, a file was delivered exactly if it is gone from
 * here. So its name must be on disk before the journal speaks of it, but its bytes only before the rename.
 */
export class StagingFolder {
  readonly path: string;
  #count = 0;
  /** An empty file whose name is on disk already. With it, a lone message costs one sync's wait instead of three. */
  #spare: string | undefined;
  readonly #unmoved = new Set<string>();
  #hasUnsyncedNames = false;
  #unsyncedBytes: Promise<void>[] = [];

  constructor(path: string) {
    this.path = path;
  }

  /** Returns the new file's name. */
  write(text: string): string {
    const name = this.#spare ?? this.#createEmpty();
    this.#spare = undefined;
    this.#unmoved.add(name);
    const descriptor = openSync(join(this.path, name), O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
    try {
      writeFileSync(descriptor, text);
    } finally {
      const synced = syncAndClose(descriptor);
      // `moveOut` reports the failure.
      synced.catch(() => undefined);
      this.#unsyncedBytes.push(synced);
    }
    return name;
  }

  async syncNames(): Promise<void> {
    if (this.#hasUnsyncedNames) await syncPath(this.path);
    this.#hasUnsyncedNames = false;
  }

  async moveOut(moves: { staged: string; name: string }[], folder: string): Promise<void> {
    await allFinished(this.#unsyncedBytes.splice(0));
    for (const { staged, name } of moves) {
      renameSync(join(this.path, staged), join(folder, name));
      this.#unmoved.delete(staged);
    }
    await syncPath(folder);
  }

  /** This process knows for sure, even if somebody has deleted the file. */
  wasNotMoved(staged: string): boolean {
    return this.#unmoved.has(staged);
  }

  async prepareSpare(): Promise<void> {
    try {
      this.#spare ??= this.#createEmpty();
      await this.syncNames();
    } catch {
      // The next delivery will meet the same error, and report it.
    }
  }

  #createEmpty(): string {
    // No `.tmp`, which cleaners look for.
    const name = String(++this.#count);
    this.#hasUnsyncedNames = true;
    closeSync(openSync(join(this.path, name), O_WRONLY | O_CREAT | O_EXCL));
    return name;
  }
}
